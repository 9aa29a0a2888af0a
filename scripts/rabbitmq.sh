#!/usr/bin/env bash
# Runs a throwaway RabbitMQ node on loopback, for tests and benchmarks.
#
#   rabbitmq.sh install   install rabbitmq-server with micromamba, if absent
#   rabbitmq.sh start     start the node (installing first) and wait for it
#   rabbitmq.sh stop      stop the node and delete its data
#   rabbitmq.sh kill      SIGKILL the node and keep its data; start resumes it
#   rabbitmq.sh halt      the same with SIGTERM, which is a clean shutdown
#   rabbitmq.sh status    exit 0 if the node is running
#   rabbitmq.sh ctl ARGS  run rabbitmqctl on the node
#   rabbitmq.sh exec CMD  run CMD with the node's ports in AMQP_PORT and the like
#
# GODWIT_RABBITMQ_DIR holds the node's data and node.env, from which tests
# read its ports. GODWIT_RABBITMQ_PREFIX is where the server is installed.
#
# Each directory is a node of its own, on other ports. To make a cluster, set
# GODWIT_RABBITMQ_JOIN to the directory of a running node when another node
# first starts, and stop the node that was joined last.
set -euo pipefail

readonly version=4.2.5
readonly dir=${GODWIT_RABBITMQ_DIR:-${TMPDIR:-/tmp}/godwit-rabbitmq-$(id -u)}
readonly prefix=${GODWIT_RABBITMQ_PREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/godwit/rabbitmq-$version}
readonly seed=${GODWIT_RABBITMQ_JOIN:-}
readonly caller_path=$PATH
export PATH=$prefix/lib/rabbitmq/sbin:$prefix/bin:$PATH

fail() {
	echo "rabbitmq.sh: $*" >&2
	exit 1
}

install_server() {
	[[ -x $prefix/lib/rabbitmq/sbin/rabbitmq-server ]] && return
	command -v micromamba >/dev/null || fail "micromamba is needed to install rabbitmq-server $version"
	micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "rabbitmq-server=$version" >&2
}

# ours PID: a pid file can outlive its process, so the process must also carry
# this node's directory in its environment where /proc can tell.
ours() {
	kill -0 "$1" 2>/dev/null || return 1
	[[ ! -d /proc/self ]] || grep -qzxF "RABBITMQ_MNESIA_BASE=$dir/data" "/proc/$1/environ" 2>/dev/null
}

# running NAME
running() {
	local pid
	pid=$(cat "$dir/$1.pid" 2>/dev/null) && ours "$pid"
}

# end NAME SIGNAL
end() {
	if running "$1"; then
		# The node deletes its pid file early in a clean shutdown.
		local pid
		pid=$(cat "$dir/$1.pid")
		kill "-$2" "$pid"
		while ours "$pid"; do sleep 0.05; done
	fi
	rm -f "$dir/$1.pid"
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

configure() {
	# Ports stay below the ephemeral range, so that no outgoing connection
	# takes one while the node is down. The management port is AMQP + 10000,
	# which is what clients assume.
	local port
	while port=$((12000 + RANDOM % 2000 * 4)); do
		listening $port || listening $((port + 1)) || listening $((port + 2)) ||
			listening $((port + 3)) || listening $((port + 10000)) || break
	done
	mkdir -p "$dir"
	chmod 700 "$dir"
	local name=godwit epmd_port=$((port + 3))
	if [[ -n $seed ]]; then
		# Members find each other through one epmd, and share a cookie.
		[[ -f $seed/node.env ]] || fail "GODWIT_RABBITMQ_JOIN names $seed, which holds no node"
		name=godwit$port
		epmd_port=$(sed -n 's/^EPMD_PORT=//p' "$seed/node.env")
		cp -p "$seed/.erlang.cookie" "$dir"
	fi
	cat >"$dir/node.env" <<-END
		AMQP_PORT=$port
		STREAM_PORT=$((port + 1))
		DISTRIBUTION_PORT=$((port + 2))
		EPMD_PORT=$epmd_port
		NODE_NAME=$name@localhost
		MANAGEMENT_PORT=$((port + 10000))
	END
	cat >"$dir/rabbitmq.conf" <<-END
		listeners.tcp.1 = 127.0.0.1:$port
		stream.listeners.tcp.1 = 127.0.0.1:$((port + 1))
		stream.advertised_host = 127.0.0.1
		management.tcp.ip = 127.0.0.1
		management.tcp.port = $((port + 10000))
		distribution.listener.interface = 127.0.0.1
		message_interceptors.incoming.set_header_timestamp.overwrite = true
		collect_statistics_interval = 500
		log.console = true
		log.file = false
	END
	if [[ -n $seed ]]; then
		cat >>"$dir/rabbitmq.conf" <<-END
			cluster_formation.peer_discovery_backend = classic_config
			cluster_formation.classic_config.nodes.1 = $(sed -n 's/^NODE_NAME=//p' "$seed/node.env")
			cluster_formation.classic_config.nodes.2 = $name@localhost
		END
	fi
	echo '[rabbitmq_management,rabbitmq_stream,rabbitmq_stream_management].' >"$dir/enabled_plugins"
}

# name_node points Erlang's programs at this node alone.
name_node() {
	# shellcheck source=/dev/null
	source "$dir/node.env"
	export HOME=$dir ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=$EPMD_PORT
	export RABBITMQ_NODENAME=${NODE_NAME:-godwit@localhost} RABBITMQ_DIST_PORT=$DISTRIBUTION_PORT
}

start() {
	install_server
	[[ -f $dir/node.env ]] || configure
	name_node
	export RABBITMQ_CONFIG_FILE=$dir/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=$dir/enabled_plugins
	export RABBITMQ_MNESIA_BASE=$dir/data RABBITMQ_LOG_BASE=$dir/log RABBITMQ_PID_FILE=$dir/node.pid
	# Spinning schedulers would take the CPU from whatever is being tested.
	export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+sbwt none +sbwtdcpu none +sbwtdio none'
	# A due retry that meets a queue which is still starting would wait 3 minutes.
	RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS+=' -rabbit dead_letter_worker_publisher_confirm_timeout 5000'
	if ! running epmd && ! listening "$EPMD_PORT"; then
		# Erlang would otherwise leave behind an epmd that nobody owns.
		nohup epmd >/dev/null 2>&1 </dev/null &
		echo $! >"$dir/epmd.pid"
	fi
	if ! running node; then
		: >"$dir/node.log"
		nohup rabbitmq-server >>"$dir/node.log" 2>&1 </dev/null &
		local launcher=$! deadline=$((SECONDS + 180))
		until grep -q 'Server startup complete' "$dir/node.log"; do
			if ! kill -0 $launcher 2>/dev/null || ((SECONDS > deadline)); then
				tail -n 30 "$dir/node.log" >&2
				fail "the node did not start; its log is $dir/node.log"
			fi
			sleep 0.2
		done
	fi
	echo "RabbitMQ $version on 127.0.0.1: AMQP $AMQP_PORT, streams $STREAM_PORT, management $MANAGEMENT_PORT (guest/guest)"
}

case ${1:-} in
install) install_server ;;
start) start ;;
kill) end node KILL ;;
halt) end node TERM ;;
status) running node ;;
ctl)
	running node || fail "the node is not running; start it with \`make rabbitmq\`"
	name_node
	RABBITMQ_CTL_ERL_ARGS='-kernel inet_dist_use_interface {127,0,0,1}' exec rabbitmqctl "${@:2}"
	;;
exec)
	running node || fail "the node is not running; start it with \`make rabbitmq\`"
	set -a
	# shellcheck source=/dev/null
	source "$dir/node.env"
	PATH=$caller_path exec "${@:2}"
	;;
stop)
	end node KILL
	end epmd KILL
	# Only a directory that this script configured is deleted.
	if [[ -f $dir/node.env ]]; then rm -rf "$dir"; fi
	;;
*) fail "usage: rabbitmq.sh install|start|stop|kill|halt|status|ctl ARGS|exec CMD" ;;
esac
