# Introduces this pod's node to each one that it does not know at its present IP.
# Among themselves nodes use IPs and never names, so pods that all came back with
# new IPs would not find each other again.
set -u
source "$(dirname "$0")/nodes.sh"
trap exit TERM

while true; do
	if known=$(ask "$POD_IP" CLUSTER NODES); then
		for node in "${nodes[@]}"; do
			read -r ip _ < <(getent hosts "$node") || continue
			if [[ $known != *" $ip:$port@$bus,$node"* ]]; then
				echo "meeting $node at $ip: $(ask "$POD_IP" CLUSTER MEET "$ip" "$port" "$bus")"
			fi
		done
	fi
	sleep 5 &
	wait
done
