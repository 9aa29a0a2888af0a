// This module is empty on purpose; conformance/go.work says why.
module google.golang.org/genproto

go 1.26.0
