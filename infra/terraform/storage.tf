resource "google_storage_bucket" "store" {
  project                     = var.project
  name                        = coalesce(var.bucket, "${var.project}-${var.prefix}")
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  depends_on                  = [google_project_service.this]

  # Whatever retention or a mistake deletes can be brought back for 30 days.
  soft_delete_policy {
    retention_duration_seconds = 30 * 24 * 3600
  }
}

locals {
  store   = "gs://${google_storage_bucket.store.name}"
  pulling = [for name, cluster in var.clusters : name if cluster.pull]

  folders = merge(
    {
      "snapshots/" = { role = "roles/storage.objectUser", member = local.members.remediate }
      "notify/"    = { role = "roles/storage.objectUser", member = local.members.notify }
      # Overwriting an object takes the right to delete it, so this makes the log append-only.
      "audit/" = { role = "roles/storage.objectCreator", member = local.members.notify }
    },
    { for name in local.pulling : "snapshots/${name}/" => { role = "roles/storage.objectUser", member = local.agents[name] } },
  )
}

# Managed folders, because a condition on the object's name cannot limit listing, which is a right on the bucket.
resource "google_storage_managed_folder" "this" {
  for_each = local.folders

  bucket = google_storage_bucket.store.name
  name   = each.key
  # Lets a retired cluster's folder go although it is not empty. The objects in it stay.
  force_destroy = true
}

resource "google_storage_managed_folder_iam_member" "this" {
  for_each = local.folders

  bucket         = google_storage_bucket.store.name
  managed_folder = google_storage_managed_folder.this[each.key].name
  role           = each.value.role
  member         = each.value.member
}
