package tlsinfo

import (
	"reflect"

	"google.golang.org/grpc/credentials"
)

// IsStock reports whether creds come straight from credentials.NewTLS. Unlike
// other credentials, those are known to keep no connection that they return.
func IsStock(creds credentials.TransportCredentials) bool {
	t := reflect.TypeOf(creds)
	if t == nil || t.Kind() != reflect.Pointer {
		return false
	}
	return t.Elem().PkgPath() == "google.golang.org/grpc/credentials" && t.Elem().Name() == "tlsCreds"
}
