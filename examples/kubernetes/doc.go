// Package kubernetes has no code but its tests. It holds what runs wordcount as a cluster: a Dockerfile, manifests
// and a systemd unit. They need an etcd and a durable Redis of your own, though there are manifests for a Redis
// Cluster. The directory local is the program behind "make cluster".
//
// # On Kubernetes
//
// You need Kubernetes 1.30 or later. Build the image, which holds wordcount and tine, and push it to your registry.
// Name it in kustomization.yaml, and a storage class that many nodes can mount in input.yaml. From the root of the
// repository:
//
//	docker build -f examples/kubernetes/Dockerfile -t wordcount:1 .
//	kubectl apply -k examples/kubernetes
//	export TINE_STATE=redis://:PASSWORD@HOST:6379 TINE_ETCD=http://HOST:2379
//	examples/kubernetes/create-secrets
//	kubectl -n wordcount rollout status deploy/wordcount
//
// The workers count the files *.txt of the volume wordcount-input. Their pods wait for the two Secrets that
// create-secrets makes. The Secret wordcount has the keys state, etcd and token. The Secret wordcount-tls has
// tls.crt, tls.key and ca.crt, self-signed for ten years.
//
// To use your own certificate, create the second Secret first, for the names wordcount, wordcount.wordcount.svc and
// localhost. It is mounted at /tls, so it can also hold the files that the URLs name. Workers read both Secrets only
// at their start, and must agree on the token and the authority, so scale to 0 to change those. The probes bring no
// client certificate, so they fail under --tls-client-ca.
//
// Clients query the Service wordcount on port 3774 (HTTPS) or 3772 (gRPC), with the token and ca.crt. A pod has both:
//
//	kubectl -n wordcount exec deploy/wordcount -- tine status --grpc localhost:3772 --tls-ca /tls/ca.crt
//
// To scale, change replicas and apply. The Deployment's CPU and memory are a start, not a measurement. To update,
// change newTag and apply, with room for twice the pods: the new ones stand by until the last old one leaves. A build
// that does not fit the stored data exits 1 while the old workers go on, and "kubectl rollout undo" removes it. To
// stop, scale to 0 or run "tine pause", since Kubernetes restarts the workers after "tine stop".
//
// A pod has 120 s to hand over, so raise that along with --batch-timeout. One that is killed sooner loses nothing.
// The disruption budget lets the drain of a node take one worker at a time.
//
// For your own program, copy this directory and replace wordcount throughout. In the Dockerfile's go build, name your
// package and github.com/tine/tine/cmd/tine, after "go mod edit -tool" with that path and "go mod tidy".
// Keep your clone of Tine inside the build context, and copy it in before "go mod download".
//
// # On a Redis Cluster
//
// The directory redis-cluster adds three primaries with a replica each. Every pod has a volume, and appendfsync
// always.
//
//	kubectl apply -k examples/kubernetes
//	password=$(openssl rand -hex 32)
//	printf %s "$password" | kubectl -n wordcount create secret generic redis --from-file=password=/dev/stdin
//	kubectl apply -k examples/kubernetes/redis-cluster
//	kubectl -n wordcount rollout status statefulset/redis
//	export TINE_STATE="redis://:$password@redis-0.redis.wordcount.svc:6379?addr=redis-1.redis.wordcount.svc:6379&addr=redis-2.redis.wordcount.svc:6379&groups=16&replicas=1"
//	export TINE_ETCD=http://HOST:2379
//	examples/kubernetes/create-secrets
//
// Commits wait while any Redis pod is down, since its partner then has no replica to confirm them. So these replicas
// keep the data when a volume is lost, but do not keep the topology running. For that, each primary needs a second
// replica.
//
//   - The Job redis-form deals the slots to pods 0 to 2, and makes pods 3 to 5 their replicas. It runs at each apply,
//     changes nothing in a Cluster that is whole, and is deleted five minutes after it ends. Before then, delete it
//     yourself to run it again, or to change the image, the scripts or redis.conf.
//   - The nodes know each other by IP. So a second container in each pod introduces them again when pods get new IPs.
//   - If a volume is lost, the replica takes over. Run the Job again to make the empty pod a replica, and CLUSTER
//     FORGET the old node's ID on each node.
//   - Redis has no TLS here, and its cluster port 16379 has no password. Close that to other pods with a
//     NetworkPolicy.
//   - With fewer than six machines, a primary may share one with its replica. Keep maxmemory in redis.conf well below
//     the pod's limit.
//
// # Under systemd
//
// wordcount.service runs one worker, and needs systemd 251 or later. Copy it to /etc/systemd/system on each machine,
// with:
//
//   - /usr/local/bin/wordcount, the program;
//   - /etc/wordcount/env, of mode 600, which sets TINE_STATE, TINE_ETCD and TINE_TOKEN;
//   - /etc/wordcount/tls.crt, tls.key (mode 600) and ca.crt, for the name wordcount. create-secrets shows how to make
//     them;
//   - /srv/wordcount, the shared input, which any user can read.
//
// Then run "systemctl enable --now wordcount". To update, replace the program and restart the unit on each machine.
// The old workers do all the work until the last of them is restarted, so be quick.
//
// # What the tests cover
//
// The tests start no container. The image has not been built, though its go build line has been run. No kubelet,
// controller, cluster DNS or network volume has been involved, and the systemd unit is only verified.
//
// kube-apiserver 1.34 accepts all manifests, with strict validation and at the restricted Pod Security level. Plain
// processes run the Deployment's arguments, probes and Secrets on IPv4 and IPv6 loopback. Where user namespaces are
// allowed, they also run the Redis Cluster's commands, probe and Job. A worker then keeps an exact count while all
// Redis pods are killed and get new IPs, and while a primary loses its volume.
package kubernetes
