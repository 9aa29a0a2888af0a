package connectadapter

import (
	"net/http"
	"reflect"
	"sync/atomic"
	"testing"
)

func TestTwinsMatchTheLinkedConnectGo(t *testing.T) {
	if !serverInfoIsTwin || !clientInfoIsTwin {
		t.Errorf("ServerInfo matches: %t; ClientInfo matches: %t", serverInfoIsTwin, clientInfoIsTwin)
	}
}

func TestAChangedLayoutIsNoTwin(t *testing.T) {
	//nolint:unused // Only reflection reads these fields.
	type (
		renamed      struct{ original *http.Request }
		retyped      struct{ request *http.Response }
		grown        struct{ request, other *http.Request }
		changedBelow struct {
			request  atomic.Pointer[http.Request]
			response atomic.Pointer[grown]
		}
	)
	for other, twin := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[renamed]():      reflect.TypeFor[serverInfo](),
		reflect.TypeFor[retyped]():      reflect.TypeFor[serverInfo](),
		reflect.TypeFor[grown]():        reflect.TypeFor[serverInfo](),
		reflect.TypeFor[changedBelow](): reflect.TypeFor[clientInfo](),
	} {
		if sameLayout(twin, other) {
			t.Errorf("%v was taken for a twin of %v", other, twin)
		}
	}
}
