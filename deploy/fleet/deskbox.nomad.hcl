# A Deskbox node on each Nomad client that has the meta `deskbox_node`, whose value is the node's
# name. docs/deploy.md says how to run it.

variable "public_url" {
  type        = string
  description = "How clients reach the front door"
}

variable "ports_url" {
  type        = string
  default     = ""
  description = "A URL whose subdomains also lead to the front door, for guests' ports"
}

variable "flags" {
  type        = list(string)
  default     = []
  description = "More options of `deskbox serve`"
}

variable "archive" {
  type        = map(string)
  default     = {}
  description = "The replay archive: `endpoint`, `bucket`, and perhaps `prefix`, `region` and `ca`"
}

variable "program" {
  type    = string
  default = "/usr/bin/deskbox"
}

variable "data_dir" {
  type        = string
  default     = "/var/lib/deskbox"
  description = "Outside the allocation, which an update replaces"
}

variable "port" {
  type    = number
  default = 7700
}

variable "ports_port" {
  type    = number
  default = 8700
}

variable "cutoff_s" {
  type        = number
  default     = 60
  description = "How long a node serves without word from Nomad"
}

variable "launcher" {
  type        = list(string)
  description = "Takes the server out of the task's cgroup, which Nomad kills when the task stops"
  default = [
    "systemd-run", "--scope", "--quiet", "--collect", "--slice=deskbox.slice",
    "--property=Delegate=yes", "--property=TasksMax=infinity",
  ]
}

locals {
  node    = "$${meta.deskbox_node}"
  router  = "traefik.http.routers.deskbox-${local.node}"
  service = "deskbox-node-${local.node}"

  # Each service has a health route of its own; `any` and `room` gather all the nodes.
  health = {
    "deskbox-any"   = "/readyz"
    "deskbox-room"  = "/readyz/sessions"
    (local.service) = "/healthz"
  }
  ports_domain = regex_replace(lower(var.ports_url), "^https?://([^:/]*).*$", "$1")
  ports_flags  = var.ports_url == "" ? [] : ["--ports-url=${var.ports_url}", "--ports-listen=$${NOMAD_ADDR_ports}"]

  archive_flags = length(var.archive) == 0 ? [] : concat(
    [for name, value in var.archive : "--archive-${name}=${value}"],
    ["--archive-credentials=$${NOMAD_SECRETS_DIR}/archive"],
  )
}

job "deskbox" {
  type = "system"

  constraint {
    attribute = "${meta.deskbox_node}"
    operator  = "is_set"
  }

  update {
    max_parallel     = 1
    min_healthy_time = "5s"
    # A first start may have a VM template to build.
    healthy_deadline  = "15m"
    progress_deadline = "20m"
  }

  group "node" {
    network {
      port "api" {
        static = var.port
      }
      port "ports" {
        static = var.ports_port
      }
    }

    restart {
      mode     = "delay"
      delay    = "2s"
      attempts = 10
      interval = "1m"
    }

    service {
      name     = "deskbox"
      provider = "nomad"
      port     = "api"

      check {
        type     = "http"
        path     = "/readyz"
        interval = "2s"
        timeout  = "2s"
      }

      tags = concat(
        [
          "deskbox",
          "traefik.enable=true",
          "traefik.http.services.deskbox-any.loadbalancer.serverstransport=fresh@file",
          "traefik.http.services.deskbox-room.loadbalancer.serverstransport=fresh@file",

          # /nodes/NAME/ANYTHING
          "${local.router}-prefix.rule=PathPrefix(`/nodes/${local.node}/`)",
          "${local.router}-prefix.priority=40",
          "${local.router}-prefix.service=${local.service}",
          "${local.router}-prefix.middlewares=${local.service}",
          "traefik.http.middlewares.${local.service}.stripprefix.prefixes=/nodes/${local.node}",

          # An id of this node's
          "${local.router}-id.rule=${join(" || ", [
            "PathRegexp(`^/v1/(sessions|snapshots|approvals|replays|tokens)/${local.node}-`)",
            "HeaderRegexp(`Mcp-Session-Id`, `^${local.node}-`)",
            "HeaderRegexp(`Mcp-Param-Desktop`, `^${local.node}-`)",
            "PathRegexp(`^/(mcp|v1/connect)/?$`) && QueryRegexp(`session`, `^${local.node}-`)",
            "PathRegexp(`^/(mcp|v1/connect)/?$`) && QueryRegexp(`snapshot`, `^${local.node}-`)",
            "PathRegexp(`^/browserbase/v1/(sessions|downloads)/${local.node}-`)",
            "PathPrefix(`/browserbase/`) && QueryRegexp(`sessionId`, `^${local.node}-`)",
            "PathRegexp(`^/e2b/(v2/)?sandboxes/${local.node}-`)",
            "HeaderRegexp(`E2b-Sandbox-Id`, `^${local.node}-`)",
          ])}",
          "${local.router}-id.priority=30",
          "${local.router}-id.service=${local.service}",

          # A ticket, or a session's token, that only this node knows
          "${local.router}-token.rule=${join(" || ", [
            "HeaderRegexp(`Authorization`, ` dbx_${local.node}-`)",
            "QueryRegexp(`token`, `^dbx_${local.node}-`)",
            "QueryRegexp(`ticket`, `^${local.node}-`)",
            "HeaderRegexp(`X-Api-Key`, `^(e2b_)?dbx_${local.node}-`)",
            "HeaderRegexp(`X-Access-Token`, `^${local.node}-`)",
            "HeaderRegexp(`E2b-Traffic-Access-Token`, `^${local.node}-`)",
            "PathPrefix(`/e2b/volumecontent/`) && HeaderRegexp(`Authorization`, ` ${local.node}-`)",
          ])}",
          "${local.router}-token.priority=20",
          "${local.router}-token.service=${local.service}",
        ],
        flatten([for name, path in local.health : [
          "traefik.http.services.${name}.loadbalancer.healthcheck.path=${path}",
          "traefik.http.services.${name}.loadbalancer.healthcheck.interval=1s",
          "traefik.http.services.${name}.loadbalancer.healthcheck.timeout=5s",
        ]]),
      )
    }

    # A port's host name ends with its session's or its sandbox's id, and so names the node.
    service {
      name     = "deskbox-ports"
      provider = "nomad"
      port     = "ports"

      tags = var.ports_url == "" ? [] : [
        "deskbox",
        "traefik.enable=true",
        "${local.router}-ports.rule=HostRegexp(`^[0-9]+-([a-z2-7]+-)?${local.node}-[a-z0-9]+[.]${replace(local.ports_domain, ".", "[.]")}$`)",
        "${local.router}-ports.priority=50",
        "${local.router}-ports.service=deskbox-ports-${local.node}",
        "traefik.http.services.deskbox-ports-${local.node}.loadbalancer.passhostheader=true",
      ]
    }

    task "serve" {
      driver = "raw_exec"

      # Nomad's default, SIGINT, would end the sessions.
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"

      config {
        command = var.launcher[0]
        args = concat(
          slice(var.launcher, 1, length(var.launcher)),
          [
            var.program, "serve",
            "--node=${local.node}",
            "--fleet=$${NOMAD_SECRETS_DIR}/fleet.json",
            "--listen=$${NOMAD_ADDR_api}",
            "--data-dir=${var.data_dir}",
            "--public-url=${var.public_url}",
          ],
          local.archive_flags,
          local.ports_flags,
          var.flags,
        )
      }

      # In a file and not the environment, which sessions' supervisors inherit.
      identity {
        file = true
      }

      template {
        destination = "secrets/fleet.json"
        perms       = "0600"
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/deskbox" -}}
          {
            "key": {{ .key.Value | toJSON }},
            "admin_token": {{ .admin_token.Value | toJSON }},
            "address": "http://{{ env "NOMAD_ADDR_api" }}",
            "nomad": "unix://{{ env "NOMAD_SECRETS_DIR" }}/api.sock",
            "nomad_token_file": "{{ env "NOMAD_SECRETS_DIR" }}/nomad_token",
            "namespace": "{{ env "NOMAD_NAMESPACE" }}",
            "cutoff_s": ${var.cutoff_s}
          }
          {{- end }}
        EOT
      }

      template {
        destination = "secrets/archive"
        perms       = "0600"
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/deskbox" -}}
          aws_access_key_id = {{ index . "archive_key_id" }}
          aws_secret_access_key = {{ index . "archive_secret" }}
          {{- end }}
        EOT
      }

      # The server alone. It admits sessions by the memory that the host has free.
      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
