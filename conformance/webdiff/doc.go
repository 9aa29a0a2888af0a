// Package webdiff runs the same handlers and clients on connect-go over net/http
// and on Godwit, and compares all that either end can see. It has tests only.
package webdiff
