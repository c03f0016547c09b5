# The front door: Traefik on each Nomad client that has the meta `deskbox_front`. It keeps no state,
# so any number can stand behind one name. The rules for single nodes are in deskbox.nomad.hcl.

variable "program" {
  type    = string
  default = "/usr/local/bin/traefik"
}

variable "port" {
  type    = number
  default = 443
}

variable "tls" {
  type        = map(string)
  description = "Paths on the client, as `certFile` and `keyFile`; or {} for plain HTTP"
}

locals {
  provider = "nomad-{{ env `NOMAD_NAMESPACE` }}"

  static = {
    global = { checkNewVersion = false, sendAnonymousUsage = false }
    log    = { noColor = true }
    entryPoints = {
      front = merge(length(var.tls) == 0 ? {} : { http = { tls = {} } }, {
        address = ":${var.port}"
        # The default would cut off an upload after a minute.
        transport = { respondingTimeouts = { readTimeout = "1h" } }
      })
    }
    # A node closes an idle connection after a minute.
    serversTransport = { forwardingTimeouts = { dialTimeout = "3s", idleConnTimeout = "30s" } }
    providers = {
      providersThrottleDuration = "500ms"
      file                      = { filename = "{{ env `NOMAD_TASK_DIR` }}/routes.yaml" }
      nomad = {
        exposedByDefault = false
        constraints      = "Tag(`deskbox`)"
        refreshInterval  = "1s"
        namespaces       = ["{{ env `NOMAD_NAMESPACE` }}"]
        endpoint         = { address = "unix://{{ env `NOMAD_SECRETS_DIR` }}/api.sock" }
      }
    }
  }

  routes = {
    http = {
      routers = {
        create = {
          rule        = "(Method(`POST`) && PathRegexp(`^/((browserbase/)?v1/sessions|e2b/(v2/)?sandboxes|mcp)/?$`)) || PathRegexp(`^/v1/connect/?$`)"
          priority    = 10
          service     = "create"
          middlewares = ["retry"]
        }
        any = {
          rule        = "PathPrefix(`/`)"
          priority    = 1
          service     = "deskbox-any@${local.provider}"
          middlewares = ["retry"]
        }
      }
      # When no node has room, one still answers: with the reason, or to a repeated key.
      services = {
        create = {
          failover = {
            service  = "deskbox-room@${local.provider}"
            fallback = "deskbox-any@${local.provider}"
          }
        }
      }
      # A request on a kept connection to a dead host would hang. A new one fails, and is retried.
      serversTransports = {
        fresh = { maxIdleConnsPerHost = -1, forwardingTimeouts = { dialTimeout = "3s" } }
      }
      # Only a request that no node has received is tried again.
      middlewares = { retry = { retry = { attempts = 3 } } }
    }
  }
  certificates = length(var.tls) == 0 ? {} : { tls = { certificates = [var.tls] } }
}

job "deskbox-front" {
  type = "system"

  constraint {
    attribute = "${meta.deskbox_front}"
    operator  = "is_set"
  }

  update {
    max_parallel     = 1
    min_healthy_time = "5s"
  }

  group "front" {
    network {
      port "front" {
        static = var.port
      }
    }

    task "traefik" {
      driver = "raw_exec"

      config {
        command = var.program
        args    = ["--configFile=${NOMAD_TASK_DIR}/traefik.yaml"]
      }

      identity {
        env         = true
        change_mode = "restart"
      }

      template {
        destination = "local/traefik.yaml"
        data        = yamlencode(local.static)
      }

      template {
        destination = "local/routes.yaml"
        data        = yamlencode(merge(local.routes, local.certificates))
      }

      resources {
        cpu    = 500
        memory = 1024
      }
    }
  }
}
