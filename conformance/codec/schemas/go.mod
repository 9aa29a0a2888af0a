// Go lets only packages under google.golang.org/protobuf import that module's
// internal ones, hence this path. The module is never published.
module google.golang.org/protobuf/godwitschemas

go 1.26.0

require google.golang.org/protobuf v1.36.11
