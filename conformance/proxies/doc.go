// Package proxies restarts Godwit's servers behind real nginx and HAProxy, under
// load in every protocol, and checks that no call is lost or repeated.
package proxies
