// This module is empty on purpose; conformance/go.work says why.
module cloud.google.com/go

go 1.26.0
