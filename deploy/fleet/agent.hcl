# For every Nomad agent of a fleet, beside your own addresses, TLS and `server` or `client` block.

# Without ACLs, whatever reaches Nomad's port could read the fleet's key.
acl {
  enabled = true
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}

# Nothing here calls home, looks for Consul, or asks a cloud's metadata address.
disable_update_check = true

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

client {
  options = {
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"
    "driver.allowlist"      = "raw_exec"
  }
}
