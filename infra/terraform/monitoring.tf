# This alert comes from Cloud Monitoring, and not from notify, because notify may be the function that fails.
resource "google_monitoring_alert_policy" "dead_letters" {
  project               = var.project
  display_name          = "${var.prefix}: Pub/Sub gave up on a message"
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = var.notification_channels
  depends_on            = [google_project_service.this]

  conditions {
    display_name = "A dead letter is waiting"

    condition_threshold {
      filter = join(" AND ", [
        "resource.type = \"pubsub_subscription\"",
        "resource.labels.subscription_id = \"${google_pubsub_subscription.dead_letters.name}\"",
        "metric.type = \"pubsub.googleapis.com/subscription/num_undelivered_messages\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "0s"

      aggregations {
        alignment_period   = "300s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = <<-TEXT
      One of helmhold's functions kept failing on a message. An alert, an audit entry or an answer from Slack may be lost.
      The attribute `CloudPubSubDeadLetterSourceSubscription` names the stage and the cluster, and that function's log has
      the cause. This command shows the messages and removes them, which ends the alert:

          gcloud pubsub subscriptions pull ${google_pubsub_subscription.dead_letters.name} --project ${var.project} --limit 100 --auto-ack
    TEXT
  }
}
