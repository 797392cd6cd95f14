variable "project" {
  description = "The Google Cloud project for the topics, functions, bucket and secrets."
  type        = string
}

variable "region" {
  description = "Where the functions and the bucket are."
  type        = string
}

variable "image" {
  description = "The image built from infra/Dockerfile, with its tag, in a registry that Cloud Run can pull from."
  type        = string
}

variable "prefix" {
  description = "Begins the name of everything that is created."
  type        = string
  default     = "helmhold"

  validation {
    # A service account's name has at most 30 characters, and a topic's must not begin with goog.
    condition     = can(regex("^[a-z][a-z0-9-]{0,18}[a-z0-9]$", var.prefix)) && !startswith(var.prefix, "goog")
    error_message = "The prefix has 2 to 20 lower-case letters, digits and dashes, and does not begin with goog."
  }
}

variable "bucket" {
  description = "The name of the bucket to create. By default, PROJECT-PREFIX."
  type        = string
  default     = null
}

variable "recipients" {
  description = "The age public keys that snapshots are encrypted to."
  type        = list(string)

  validation {
    condition     = length(var.recipients) > 0 && alltrue([for key in var.recipients : can(regex("^age1[a-z0-9]{58}$", key))])
    error_message = "Give at least one age public key (age1...), and never a secret key."
  }
}

variable "clusters" {
  description = "By name: who each cluster's agent is, and how remediate reaches the cluster."
  type = map(object({
    namespace = optional(string, "helmhold")

    # Who the agent is: GKE Workload Identity, or the cluster's own token issuer. With `gke`, the administrator
    # of one cluster could pose as another in the same project, so use `oidc` if that matters.
    gke = optional(object({ project = string, project_number = string }))
    # `kubectl get --raw /.well-known/openid-configuration` shows the issuer. If Google cannot reach that, give
    # `jwks_json` from `kubectl get --raw /openid/v1/jwks`.
    oidc = optional(object({ issuer = string, jwks_json = optional(string) }))

    # How remediate gets there:
    # - `pull` needs nothing inbound. The agent runs remediate, and can touch only snapshots/CLUSTER/ in the bucket.
    # - `gke_endpoint` is the cluster's DNS endpoint, with external traffic allowed.
    # - `connect_gateway` is a membership, projects/NUMBER/locations/LOCATION/gkeMemberships/NAME, with the Connect
    #   Gateway API on in its project.
    # - `kubeconfig = {}` takes a kubeconfig with no login plugin from the secret PREFIX-kubeconfig-CLUSTER. Put its
    #   user in the chart's rbac.centralRemediate. For a private address, set remediate_network.
    pull            = optional(bool, false)
    gke_endpoint    = optional(string)
    connect_gateway = optional(string)
    kubeconfig      = optional(object({ context = optional(string) }))
  }))

  validation {
    condition     = alltrue([for name in keys(var.clusters) : can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", name))])
    error_message = "A cluster's name has up to 63 lower-case letters, digits and dashes, with no dash at either end."
  }

  validation {
    condition     = alltrue([for cluster in var.clusters : (cluster.gke == null) != (cluster.oidc == null)])
    error_message = "Each cluster needs exactly one of gke and oidc."
  }

  validation {
    condition = alltrue([
      for cluster in var.clusters :
      length([for set in [cluster.pull, cluster.gke_endpoint != null, cluster.connect_gateway != null, cluster.kubeconfig != null] : set if set]) == 1
    ])
    error_message = "Each cluster needs exactly one of pull, gke_endpoint, connect_gateway and kubeconfig."
  }

  validation {
    condition = alltrue([
      for cluster in var.clusters :
      cluster.gke_endpoint == null || (cluster.gke != null && can(regex("^[a-z0-9.-]+\\.gke\\.goog$", cluster.gke_endpoint)))
    ])
    error_message = "gke_endpoint is a host name that ends in .gke.goog, and needs gke too."
  }

  validation {
    condition = alltrue([
      for cluster in var.clusters :
      cluster.connect_gateway == null || can(regex("^projects/[0-9]+/locations/[a-z0-9-]+/(gkeMemberships|memberships)/[a-z0-9-]+$", cluster.connect_gateway))
    ])
    error_message = "connect_gateway looks like projects/NUMBER/locations/LOCATION/gkeMemberships/NAME."
  }
}

variable "slack" {
  description = "Where alerts go and who may answer them. The token and the signing secret are in Secret Manager."
  type = object({
    team    = string
    channel = string
    # As HELMHOLD_SLACK_ROUTES takes it.
    routes         = optional(string)
    approvers      = optional(list(string), [])
    approver_group = optional(string)
  })

  validation {
    condition     = length(var.slack.approvers) > 0 || var.slack.approver_group != null
    error_message = "Name approvers or an approver_group, or nobody can answer."
  }
}

variable "pagerduty" {
  description = "Page through PagerDuty, with the integration key in the secret PREFIX-pagerduty-routing-key."
  type        = bool
  default     = false
}

variable "alertmanager" {
  description = "Page through the Alertmanager replicas whose addresses are in the secret PREFIX-alertmanager-urls."
  type = object({
    # Send the bearer token in the secret PREFIX-alertmanager-token.
    token = optional(bool, false)
    # A VPC through which notify reaches replicas at private addresses.
    vpc = optional(object({ network = string, subnetwork = string }))
  })
  default = null
}

variable "paging_webhook" {
  description = "Also send alerts to the URL in the secret PREFIX-webhook-url."
  type        = bool
  default     = false
}

variable "notification_channels" {
  description = "The Cloud Monitoring channels that hear of a dead letter, as projects/PROJECT/notificationChannels/ID."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.notification_channels : can(regex("^projects/[^/]+/notificationChannels/[^/]+$", name))])
    error_message = "A notification channel looks like projects/PROJECT/notificationChannels/ID."
  }
}

variable "remind_after" {
  description = "How long a Hold may wait before a reminder, such as 30m."
  type        = string
  default     = null
}

variable "silent_after" {
  description = "How long a cluster may send nothing before an alert, such as 10m."
  type        = string
  default     = null
}

variable "extra_env" {
  description = "More variables, by function, such as { remediate = { HELMHOLD_KEEP_SNAPSHOTS = \"20\" } }."
  type        = map(map(string))
  default     = {}

  validation {
    condition     = length(setsubtract(keys(var.extra_env), ["classify", "remediate", "notify", "approve"])) == 0
    error_message = "The functions are classify, remediate, notify and approve."
  }
}

variable "remediate_network" {
  description = "A VPC through which remediate reaches API servers at private addresses."
  type        = object({ network = string, subnetwork = string })
  default     = null
}
