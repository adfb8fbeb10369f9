# A replica is ready only once it is in step, so that a rollout or a drain does not take its primary sooner.
set -eu
source "$(dirname "$0")/nodes.sh"

cluster=$(ask "$POD_IP" CLUSTER INFO)
replication=$(ask "$POD_IP" INFO replication)
[[ $cluster == *cluster_state:ok* && $replication != *master_link_status:down* ]]
