// Package pools tests a client's pools of sockets and connections, and its queues
// of calls, through the public API.
package pools
