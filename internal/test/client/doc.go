// Package client tests godwit.NewClient against grpc-go's server and Godwit's:
// calls, balancing, retries, transports and servers that misbehave.
package client
