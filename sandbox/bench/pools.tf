# The cloud resources of the benchmark's Pulumi stack.
terraform {
  required_providers {
    google = { source = "registry.terraform.io/hashicorp/google" }
  }
}

variable "pools" { type = number }

provider "google" {
  project = "sandbox-project"
  batching { send_after = "1ms" }
}

resource "google_project_service" "api" {
  for_each           = toset(["compute", "container", "iam", "cloudresourcemanager"])
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

resource "google_container_node_pool" "pool" {
  count              = var.pools
  name               = "tofu-${count.index}"
  cluster            = "shared"
  location           = "europe-west1-b"
  initial_node_count = 1
  max_pods_per_node  = 110

  autoscaling {
    min_node_count  = 1
    max_node_count  = 3
    location_policy = "BALANCED"
  }
  management {
    auto_repair  = true
    auto_upgrade = true
  }
  upgrade_settings {
    strategy  = "SURGE"
    max_surge = 1
  }
  node_config {
    machine_type    = "e2-standard-4"
    disk_size_gb    = 100
    disk_type       = "pd-balanced"
    image_type      = "COS_CONTAINERD"
    service_account = "gke-nodes@sandbox-project.iam.gserviceaccount.com"
    oauth_scopes    = ["https://www.googleapis.com/auth/cloud-platform"]
    labels          = { pool = "tofu-${count.index}" }
    metadata        = { disable-legacy-endpoints = "true" }
    shielded_instance_config {
      enable_secure_boot = true
    }
  }
  lifecycle {
    ignore_changes = [node_config[0].resource_labels, node_config[0].kubelet_config]
  }
}
