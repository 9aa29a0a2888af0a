package daemon

import (
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	storeHealthName = "arke.store"
	// probeInterval is how often the store's state is copied to the health service.
	probeInterval = 250 * time.Millisecond
)

// reportStore leaves a full proxy serving under healthName. Readiness probes and
// clients ask for that name, and consumers have to get through to drain the store.
func reportStore(probe *health.Server, state provider.StoreState) {
	probe.SetServingStatus(storeHealthName, servingIf(state == provider.StoreOK))
	probe.SetServingStatus(healthName, servingIf(state == provider.StoreOK || state == provider.StoreFull))
}

func servingIf(well bool) grpc_health_v1.HealthCheckResponse_ServingStatus {
	if well {
		return grpc_health_v1.HealthCheckResponse_SERVING
	}
	return grpc_health_v1.HealthCheckResponse_NOT_SERVING
}
