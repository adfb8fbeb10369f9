# What the other scripts share. redis-cli finds the password in REDISCLI_AUTH.
nodes=(redis-{0..5}.redis.wordcount.svc)
port=6379 bus=16379

# ask HOST COMMAND... fails if the node is silent or answers with an error.
ask() { timeout 5 redis-cli -e -p "$port" -h "$@"; }
