terminal:
  env: local
  ssh_host: build-box
environments:
  gpu: { env: ssh }
