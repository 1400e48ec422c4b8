# shellcheck shell=bash
# A Kubernetes cluster of one node. It has no volume provisioner, and nothing in it enforces a NetworkPolicy.

KUBE=$STATE/kubernetes
KUBE_ADDRESS=10.99.0.1 # the kubelet refuses a loopback address
KUBE_PODS=10.97.0.0/16

kubernetes_variables() {
  export LAB_KUBECONFIG=$KUBE/config PATH=$PATH:$CACHE/kubernetes/bin
}

kubernetes_install() {
  from_debian containerd containernetworking-plugins iptables
  from_conda_forge kubernetes kubernetes-{server,node,client}=1.34 etcd
}

kubernetes_start() {
  mkdir -p "$KUBE"/{cni,kubelet,sysctl}
  ip -netns "$NAMESPACE" link add node type bridge
  ip -netns "$NAMESPACE" address add "$KUBE_ADDRESS/32" dev node
  ip -netns "$NAMESPACE" link set node up
  # Docker has told this namespace to forward nothing.
  nsenter --net="/run/netns/$NAMESPACE" -- iptables --append FORWARD --source "$KUBE_PODS" --jump ACCEPT
  start_containerd &
  local importing=$!
  start_control_plane
  wait "$importing"
  start_kubelet
  wait_for kubelet kubectl --kubeconfig "$KUBE/admin" wait --for=condition=Ready node/lab --timeout=60s
  wait_for controllers kubectl --kubeconfig "$KUBE/admin" get serviceaccount default
  # Tests get the shipped role and no more, which shows that it is enough.
  as_cluster_admin apply --filename "$SOURCE/../../deploy/kubernetes.yaml" >/dev/null
  write_kubeconfig "$LAB_KUBECONFIG" "$(as_cluster_admin create token guesthouse --duration 720h)"
}

as_cluster_admin() {
  nsenter --net="/run/netns/$NAMESPACE" -- kubectl --kubeconfig "$KUBE/admin" --cache-dir "$KUBE/cache" "$@"
}

# write_kubeconfig FILE TOKEN: the token is that of the context "lab". The context "admin" may do anything.
write_kubeconfig() {
  cat >"$1" <<END
apiVersion: v1
kind: Config
current-context: lab
clusters:
  - name: lab
    cluster: { server: "https://$KUBE_ADDRESS:6443", certificate-authority: $KUBE/certificates/apiserver.crt }
users:
  - { name: lab, user: { token: "$2" } }
  - { name: admin, user: { token: "$(<"$KUBE/token")" } }
contexts:
  - { name: lab, context: { cluster: lab, user: lab } }
  - { name: admin, context: { cluster: lab, user: admin } }
END
}

start_control_plane() {
  openssl rand -hex 16 >"$KUBE/token"
  openssl genrsa -out "$KUBE/accounts.key" 2048 2>/dev/null
  echo "$(<"$KUBE/token"),admin,admin,system:masters" >"$KUBE/users.csv"
  write_kubeconfig "$KUBE/admin" "$(<"$KUBE/token")"
  start_daemon etcd etcd --data-dir "$KUBE/etcd" --unsafe-no-fsync --heartbeat-interval 500 --election-timeout 2500
  start_daemon apiserver kube-apiserver --advertise-address "$KUBE_ADDRESS" --cert-dir "$KUBE/certificates" \
    --etcd-servers http://127.0.0.1:2379 --watch-cache=false --service-cluster-ip-range 10.98.0.0/24 \
    --authorization-mode RBAC --token-auth-file "$KUBE/users.csv" --service-account-issuer lab \
    --service-account-key-file "$KUBE/accounts.key" --service-account-signing-key-file "$KUBE/accounts.key" \
    --kubelet-preferred-address-types InternalIP --disable-admission-plugins TaintNodesByCondition
  wait_for apiserver test -s "$KUBE/certificates/apiserver.crt"
  wait_for apiserver curl --silent --fail --noproxy '*' --cacert "$KUBE/certificates/apiserver.crt" \
    --oauth2-bearer "$(<"$KUBE/token")" "https://$KUBE_ADDRESS:6443/readyz"
  local client=(--kubeconfig "$KUBE/admin" --leader-elect=false --secure-port 0)
  start_daemon scheduler kube-scheduler "${client[@]}"
  start_daemon controllers kube-controller-manager "${client[@]}" \
    --controllers serviceaccount,garbagecollector,persistentvolume-binder,pvc-protection,pv-protection \
    --flex-volume-plugin-dir "$KUBE/plugins"
}

start_containerd() {
  # With ptp, the node routes every packet between pods, so a test can filter them.
  cat >"$KUBE/cni/lab.conflist" <<END
{ "cniVersion": "0.4.0", "name": "lab", "plugins": [
  { "type": "ptp", "ipam": { "type": "host-local", "subnet": "$KUBE_PODS", "dataDir": "$KUBE/addresses" } }
] }
END
  cat >"$KUBE/containerd.toml" <<END
version = 2
root = "$KUBE/images"
state = "$KUBE/run"
grpc.address = "$KUBE/sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$LAB_BUSYBOX_IMAGE"
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$KUBE/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { Root = "$KUBE/runc" }
END
  start_daemon containerd containerd --config "$KUBE/containerd.toml"
  wait_for containerd ctr --address "$KUBE/sock" version
  docker save "$LAB_PYTHON_IMAGE" "$LAB_BUSYBOX_IMAGE" |
    ctr --address "$KUBE/sock" --namespace k8s.io images import - >/dev/null
}

start_kubelet() {
  cat >"$KUBE/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$KUBE/sock
podLogsDir: $KUBE/logs
volumePluginDir: $KUBE/plugins
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: { nodefs.available: 0%, imagefs.available: 0% }
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
END
  # What the kubelet mounts here must reach containerd.
  mount --bind --make-shared "$KUBE/kubelet" "$KUBE/kubelet"
  start_daemon kubelet unshare --mount --propagation unchanged sh "$SOURCE/shield-kernel.sh" "$KUBE/sysctl" \
    kubelet --config "$KUBE/kubelet.yaml" --kubeconfig "$KUBE/admin" --hostname-override lab --node-ip "$KUBE_ADDRESS" \
    --root-dir "$KUBE/kubelet" --cert-dir "$KUBE/kubelet-certificates"
}

# Pods outlive containerd, and are outside the namespace.
kubernetes_sweep() {
  local root=$KUBE/runc/k8s.io container
  [[ -d $root ]] || return 0
  for container in $(runc --root "$root" list --quiet); do runc --root "$root" delete --force "$container"; done
}
