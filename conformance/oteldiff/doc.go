// Package oteldiff holds package otelrpc against otelgrpc: it makes the same calls with
// each, and compares every span and time series. It has only tests.
package oteldiff
