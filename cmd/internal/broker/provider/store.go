package provider

// StoreState is the condition of a store that the proxy itself keeps.
type StoreState string

// The states. Their text is a metric label.
const (
	StoreOK StoreState = "ok"
	// StoreFull refuses publishes, but can still be drained.
	StoreFull StoreState = "full"
	// StoreDamaged has a source that failed to load.
	StoreDamaged StoreState = "damaged"
	// StoreReadOnly cannot be written at all.
	StoreReadOnly StoreState = "read-only"
)

// StoreCondition is a state and its cause.
type StoreCondition struct {
	State StoreState
	// Detail tells the operator what is wrong. It is empty for StoreOK.
	Detail string
}

// A StoreReporter is a Provider that keeps a store. The proxy reports the
// store's condition in health and metrics.
type StoreReporter interface {
	// StoreCondition never blocks. A store that is off or has not been asked to
	// start is StoreOK.
	StoreCondition() StoreCondition
}
