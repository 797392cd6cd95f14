# A message carries no publisher identity, so each cluster has topics of its own. A function takes
# the cluster's name from the subscription that delivered the message. Pub/Sub also slows a whole
# subscription when its pushes fail, so sharing one would let a cluster that is down delay the others.

locals {
  stages = {
    events    = { reader = "classify", publishers = ["cluster"] }
    findings  = { reader = "remediate", publishers = ["classify"] }
    decisions = { reader = "remediate", publishers = ["approve"] }
    notices   = { reader = "notify", publishers = ["cluster", "remediate"] }
  }

  channels = {
    for pair in setproduct(keys(local.stages), keys(var.clusters)) : "${pair[0]}-${pair[1]}" => merge(local.stages[pair[0]], {
      cluster = pair[1]
      pulled  = var.clusters[pair[1]].pull && local.stages[pair[0]].reader == "remediate"
    })
  }

  publishers = merge([
    for name, channel in local.channels : {
      for who in channel.publishers : "${name}/${who}" => { channel = name, cluster = channel.cluster, who = who }
      if !(who == "remediate" && var.clusters[channel.cluster].pull)
    }
  ]...)

  # For a push, the ack deadline is also the request's timeout.
  handling_seconds = 120
}

resource "google_pubsub_topic" "this" {
  for_each = local.channels

  project    = var.project
  name       = "${var.prefix}-${each.key}"
  depends_on = [google_project_service.this]
}

resource "google_pubsub_subscription" "this" {
  for_each = local.channels

  project                 = var.project
  name                    = google_pubsub_topic.this[each.key].name
  topic                   = google_pubsub_topic.this[each.key].id
  enable_message_ordering = true
  ack_deadline_seconds    = local.handling_seconds

  # By default an idle subscription is deleted after 31 days, and decisions are rare.
  expiration_policy {
    ttl = ""
  }

  retry_policy {
    minimum_backoff = "2s"
    maximum_backoff = "60s"
  }

  # About a quarter of an hour, after which an answer is too old to carry out anyway.
  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead_letters.id
    max_delivery_attempts = 20
  }

  dynamic "push_config" {
    for_each = each.value.pulled ? [] : [google_cloud_run_v2_service.this[each.value.reader].uri]
    content {
      push_endpoint = push_config.value
      oidc_token {
        service_account_email = local.emails.push
        audience              = push_config.value
      }
    }
  }
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = local.publishers

  project = var.project
  topic   = google_pubsub_topic.this[each.value.channel].name
  role    = "roles/pubsub.publisher"
  member  = each.value.who == "cluster" ? local.agents[each.value.cluster] : local.members[each.value.who]
}

resource "google_pubsub_subscription_iam_member" "puller" {
  for_each = { for name, channel in local.channels : name => channel if channel.pulled }

  project      = var.project
  subscription = google_pubsub_subscription.this[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.agents[each.value.cluster]
}

resource "google_pubsub_topic" "dead_letters" {
  project    = var.project
  name       = "${var.prefix}-dead-letters"
  depends_on = [google_project_service.this]
}

# A topic with no subscription drops what it is sent.
resource "google_pubsub_subscription" "dead_letters" {
  project = var.project
  name    = google_pubsub_topic.dead_letters.name
  topic   = google_pubsub_topic.dead_letters.id

  expiration_policy {
    ttl = ""
  }
}

# Pub/Sub's own agent moves a dead letter: it publishes the copy and acknowledges the original.
resource "google_pubsub_topic_iam_member" "dead_letters" {
  project    = var.project
  topic      = google_pubsub_topic.dead_letters.name
  role       = "roles/pubsub.publisher"
  member     = local.pubsub_agent
  depends_on = [google_workload_identity_service_agent.pubsub]
}

resource "google_pubsub_subscription_iam_member" "dead_letters" {
  for_each = local.channels

  project      = var.project
  subscription = google_pubsub_subscription.this[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
  depends_on   = [google_workload_identity_service_agent.pubsub]
}

resource "google_service_account_iam_member" "pubsub_signs_pushes" {
  service_account_id = google_service_account.this["push"].name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
  depends_on         = [google_workload_identity_service_agent.pubsub]
}
