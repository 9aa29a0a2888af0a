//go:build !minimal

package main

import _ "github.com/godwit/godwit/compress" // what Godwit ships for the gzip row
