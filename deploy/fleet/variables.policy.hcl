# Lets the job `deskbox` keep the fleet's shared records in Nomad's variables.
namespace "default" {
  variables {
    path "deskbox/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}
