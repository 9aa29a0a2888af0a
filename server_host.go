package godwit

import (
	"net/http"

	"github.com/godwit/godwit/internal/host"
	"github.com/godwit/godwit/internal/protocol"
)

// These are the ways in which packages http3, debugpage and rest reach the engine.
func init() {
	host.Of = func(s http.Handler) host.Host { return s.(*Server).engine.Host() }
	host.RESTOption = func(newREST func(protocol.Host) protocol.Routed) any {
		return serverOption(func(o *serverOptions) {
			if o.Web.NewREST != nil {
				o.refuse("rest.ServerOption was given twice; give one all of the options")
			}
			o.Web.NewREST = newREST
			o.protocols = append(o.protocols, REST)
		})
	}
}
