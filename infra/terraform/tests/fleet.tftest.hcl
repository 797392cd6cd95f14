# A mock checks the schema and the wiring. It cannot tell whether Google accepts them.
mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123456" }
  }
  mock_resource "google_service_account" {
    defaults = { name = "projects/central/serviceAccounts/helmhold-push@central.iam.gserviceaccount.com" }
  }
  mock_resource "google_pubsub_topic" {
    defaults = { id = "projects/central/topics/mocked" }
  }
}

variables {
  project               = "central"
  region                = "europe-west1"
  image                 = "registry.invalid/helmhold:0.2.0"
  notification_channels = ["projects/central/notificationChannels/7"]
  recipients            = ["age1qyqszqgpqyqszqgpqyqszqgpqyqszqgpqyqszqgpqyqszqgpqyqs3290gq"]
  slack                 = { team = "T1", channel = "C1", approvers = ["U1", "U2"] }
  clusters = {
    prod  = { gke = { project = "apps", project_number = "42" }, gke_endpoint = "gke-1.europe-west1.gke.goog" }
    stage = { gke = { project = "apps", project_number = "42" }, connect_gateway = "projects/42/locations/global/gkeMemberships/stage" }
    eks   = { oidc = { issuer = "https://issuer.invalid" }, kubeconfig = { context = "eks" } }
    shop  = { oidc = { issuer = "https://kubernetes.default.svc", jwks_json = "{}" }, pull = true }
  }
}

run "fleet" {
  assert {
    condition = toset([for topic in google_pubsub_topic.this : topic.name]) == toset([
      for pair in setproduct(["events", "findings", "decisions", "notices"], keys(var.clusters)) : "helmhold-${pair[0]}-${pair[1]}"
    ])
    error_message = "Each cluster has four topics."
  }

  assert {
    condition = alltrue([
      for key, each in google_pubsub_subscription.this :
      each.name == "helmhold-${key}" && each.enable_message_ordering && each.expiration_policy[0].ttl == "" &&
      length(each.retry_policy) == 1 && length(each.dead_letter_policy) == 1 &&
      google_pubsub_subscription_iam_member.dead_letters[key].member == "serviceAccount:service-123456@gcp-sa-pubsub.iam.gserviceaccount.com"
    ]) && google_pubsub_subscription.dead_letters.expiration_policy[0].ttl == ""
    error_message = "A subscription has its topic's name, is ordered, retries, has a dead letter that works, and never expires."
  }

  assert {
    condition = alltrue([
      for topic, function in { events = "classify", findings = "remediate", decisions = "remediate", notices = "notify" } : alltrue([
        for push in [one(google_pubsub_subscription.this["${topic}-prod"].push_config)] :
        push.push_endpoint == google_cloud_run_v2_service.this[function].uri && length(push.no_wrapper) == 0 &&
        push.oidc_token[0].service_account_email == "helmhold-push@central.iam.gserviceaccount.com"
      ])
    ])
    error_message = "Each topic is pushed, wrapped and signed, to its own function."
  }

  assert {
    condition = (
      [for key, each in google_pubsub_subscription.this : key if length(each.push_config) == 0] == ["decisions-shop", "findings-shop"] &&
      { for each in google_pubsub_subscription_iam_member.puller : each.subscription => each.member } ==
      { helmhold-decisions-shop = local.agents.shop, helmhold-findings-shop = local.agents.shop }
    )
    error_message = "Only a cluster in pull mode reads, and only its own findings and decisions."
  }

  assert {
    condition = length(distinct(values(local.agents))) == 4 && alltrue([
      for name, agent in local.agents :
      [for each in google_pubsub_topic_iam_member.publisher : each.topic if each.member == agent] == ["helmhold-events-${name}", "helmhold-notices-${name}"]
    ])
    error_message = "Each cluster has an identity of its own, which publishes only its own events and notices."
  }

  assert {
    condition = toset([
      for each in google_pubsub_topic_iam_member.publisher : "${regex("helmhold-(\\w+)@", each.member)[0]} ${split("-", each.topic)[1]}"
      if startswith(each.member, "serviceAccount:")
    ]) == toset(["classify findings", "remediate notices", "approve decisions"])
    error_message = "Each function publishes to one kind of topic, and approve alone to decisions."
  }

  assert {
    condition = (
      [for name, each in google_cloud_run_v2_service.this : name if each.invoker_iam_disabled] == ["approve"] &&
      alltrue([
        for name in ["classify", "remediate", "notify"] :
        google_cloud_run_v2_service_iam_binding.invoker[name].members == toset(["serviceAccount:helmhold-push@central.iam.gserviceaccount.com"])
      ]) &&
      alltrue([for name, each in google_cloud_run_v2_service.this : startswith(each.template[0].service_account, "helmhold-${name}@")])
    )
    error_message = "Only approve is public, only the push identity calls the rest, and each has its own account."
  }

  assert {
    condition = { for each in google_storage_managed_folder_iam_member.this : each.managed_folder => "${each.role} ${each.member}" } == {
      "snapshots/"      = "roles/storage.objectUser serviceAccount:helmhold-remediate@central.iam.gserviceaccount.com"
      "snapshots/shop/" = "roles/storage.objectUser ${local.agents.shop}"
      "notify/"         = "roles/storage.objectUser serviceAccount:helmhold-notify@central.iam.gserviceaccount.com"
      "audit/"          = "roles/storage.objectCreator serviceAccount:helmhold-notify@central.iam.gserviceaccount.com"
    }
    error_message = "The audit log is append-only, notify reads no snapshot, and a cluster reaches only its own."
  }

  assert {
    condition     = keys(google_secret_manager_secret_iam_member.this) == ["approve/slack-signing-secret", "notify/slack-bot-token", "remediate/kubeconfig-eks"]
    error_message = "Each function reads only its own secrets."
  }

  assert {
    condition = jsondecode(one([
      for env in google_cloud_run_v2_service.this["remediate"].template[0].containers[0].env : env.value if env.name == "HELMHOLD_CLUSTERS"
      ])) == {
      prod  = { gkeEndpoint = "gke-1.europe-west1.gke.goog" }
      stage = { connectGateway = "projects/42/locations/global/gkeMemberships/stage" }
      eks   = { kubeconfig = "/secrets/eks/kubeconfig", context = "eks" }
    } && one(google_cloud_run_v2_service.this["remediate"].template[0].containers[0].volume_mounts).mount_path == "/secrets/eks"
    error_message = "remediate knows the way to every cluster that does not pull."
  }

  assert {
    condition     = google_cloud_scheduler_job.sweep.http_target[0].uri == "${google_cloud_run_v2_service.this["notify"].uri}/sweep"
    error_message = "The scheduler calls notify's sweep."
  }

  assert {
    condition = (
      google_monitoring_alert_policy.dead_letters.notification_channels == tolist(var.notification_channels) &&
      strcontains(google_monitoring_alert_policy.dead_letters.conditions[0].condition_threshold[0].filter, "\"helmhold-dead-letters\"") &&
      google_monitoring_alert_policy.dead_letters.conditions[0].condition_threshold[0].threshold_value == 0
    )
    error_message = "One dead letter alerts the channels."
  }
}

run "connect_gateway_outside_google_cloud" {
  command = plan

  variables {
    clusters = {
      stage = { gke = { project = "apps", project_number = "42" }, connect_gateway = "projects/42/locations/global/gkeMemberships/stage" }
      eks   = { oidc = { issuer = "https://issuer.invalid" }, connect_gateway = "projects/42/locations/global/memberships/eks" }
    }
  }

  assert {
    condition     = [for name, values in output.chart_values : name if values.rbac.connectGateway] == ["eks"]
    error_message = "Only a cluster outside Google Cloud lets the Connect Agent act as remediate."
  }
}

run "user_group_paging_and_only_pull" {
  command = plan

  variables {
    slack          = { team = "T1", channel = "C1", approver_group = "S1" }
    paging_webhook = true
    pagerduty      = true
    alertmanager   = { token = true, vpc = { network = "monitoring", subnetwork = "europe" } }
    clusters       = { shop = { oidc = { issuer = "https://issuer.invalid" }, pull = true } }
  }

  assert {
    condition = keys(google_secret_manager_secret_iam_member.this) == [
      "approve/slack-bot-token", "approve/slack-signing-secret", "notify/alertmanager-token", "notify/alertmanager-urls",
      "notify/pagerduty-routing-key", "notify/slack-bot-token", "notify/webhook-url",
    ]
    error_message = "approve needs the bot token to read a user group, and notify each pager's secret."
  }

  assert {
    condition     = [for name, service in google_cloud_run_v2_service.this : name if length(service.template[0].vpc_access) > 0] == ["notify"]
    error_message = "Only notify joins Alertmanager's network."
  }
}

run "cluster_with_two_routes" {
  command = plan
  variables {
    clusters = { shop = { oidc = { issuer = "https://issuer.invalid" }, pull = true, kubeconfig = {} } }
  }
  expect_failures = [var.clusters]
}

run "cluster_with_no_identity" {
  command = plan
  variables {
    clusters = { shop = { pull = true } }
  }
  expect_failures = [var.clusters]
}

run "secret_key_as_recipient" {
  command = plan
  variables {
    recipients = ["AGE-SECRET-KEY-1"]
  }
  expect_failures = [var.recipients]
}
