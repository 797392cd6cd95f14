# The central half of a fleet. docs/fleet.md says how to use it.

terraform {
  required_version = ">= 1.9"
  required_providers {
    google = {
      # In full, because OpenTofu would otherwise look under its own registry's name.
      source  = "registry.terraform.io/hashicorp/google"
      version = "~> 7.33"
    }
  }
}

data "google_project" "this" {
  project_id = var.project
}

resource "google_project_service" "this" {
  for_each = toset(concat(
    ["cloudscheduler", "iam", "monitoring", "pubsub", "run", "secretmanager", "storage", "sts", "workloadidentity"],
    length(local.through_gateway) > 0 ? ["connectgateway"] : [],
  ))

  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

# One for each function, and one with which Pub/Sub and the scheduler call them.
resource "google_service_account" "this" {
  for_each = toset(["classify", "remediate", "notify", "approve", "push"])

  project      = var.project
  account_id   = "${var.prefix}-${each.key}"
  display_name = "helmhold ${each.key}"
  depends_on   = [google_project_service.this]
}

# Google may create Pub/Sub's service agent only at its first use, and refuses a grant to one that does not exist.
resource "google_workload_identity_service_agent" "pubsub" {
  parent     = "projects/${data.google_project.this.number}/locations/global/serviceProducers/pubsub.googleapis.com"
  depends_on = [google_project_service.this]
}

locals {
  # Spelled out, so that a plan shows who gets each role before the accounts exist.
  emails  = { for name, account in google_service_account.this : name => "${account.account_id}@${var.project}.iam.gserviceaccount.com" }
  members = { for name, email in local.emails : name => "serviceAccount:${email}" }

  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}
