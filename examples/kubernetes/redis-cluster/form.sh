# Gives the slots to nodes 0 to 2, and pairs them with nodes 3 to 5. Each step looks before
# it acts, so this can run again: after an interruption, a failover or the loss of a volume.
# `redis-cli --cluster create` cannot, since it takes only nodes that are new.
set -euo pipefail
source "$(dirname "$0")/nodes.sh"
primaries=$((${#nodes[@]} / 2)) slots=16384

await() {
	until "$@"; do
		echo "waiting until: $*"
		sleep 2
	done
}

knows_all() {
	local known node
	known=$(ask "$1" CLUSTER NODES) || return
	for node in "${nodes[@]}"; do
		[[ $known == *",$node"* ]] || return
	done
}

sees_all_slots() { [[ $(ask "$1" CLUSTER INFO) == *cluster_slots_assigned:$slots* ]]; }

# role prints replica, primary or empty. In a line of CLUSTER NODES, slots follow the eighth field.
role() { ask "$1" CLUSTER NODES | awk '$3 ~ /myself/ { print ($3 ~ /slave/ ? "replica" : (NF > 8 ? "primary" : "empty")) }'; }

# All are asked, since a node that has lost its volume may not have heard who has its slots.
formed=false
for node in "${nodes[@]}"; do
	await knows_all "$node"
	info=$(ask "$node" CLUSTER INFO)
	if [[ $info == *cluster_slots_assigned:$slots* ]]; then
		formed=true
	fi
done

for ((i = 0; i < primaries; i++)); do
	own=$(role "${nodes[i]}")
	if [[ $formed == false && $own == empty ]]; then
		ask "${nodes[i]}" CLUSTER ADDSLOTSRANGE $((i * slots / primaries)) $(((i + 1) * slots / primaries - 1))
	fi
done

for i in "${!nodes[@]}"; do
	node=${nodes[i]} partner=${nodes[(i + primaries) % ${#nodes[@]}]}
	await sees_all_slots "$node"
	own=$(role "$node")
	if [[ $own != empty ]]; then
		continue
	fi
	if [[ $(role "$partner") != primary ]]; then
		echo "$node has no slots, and $partner is not a primary: see CLUSTER NODES" >&2
		exit 1
	fi
	ask "$node" CLUSTER REPLICATE "$(ask "$partner" CLUSTER MYID)"
done
echo "the Cluster is formed"
