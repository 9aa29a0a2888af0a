// Package dropin holds the end-to-end tests of Serve, Adopt, NewClientConn and Dial,
// and of the edges at which both APIs must behave as grpc-go does. Most run on
// grpc-go too, so that what they expect is known to be its behaviour. CI runs them
// on the oldest and the newest grpc-go that Godwit supports.
package dropin
