package call

// A Declarer is a service that states itself which of its methods are free of
// side effects, so that their schemas need not be linked into the program.
type Declarer interface {
	// FreeOfSideEffects takes a full name, "/package.Service/Method".
	FreeOfSideEffects(method string) bool
}

// DeclaredFree implements protocol.Methods.
func (t methodTable) DeclaredFree(name string) bool {
	m, registered := t[name]
	if !registered {
		return false
	}
	service, declares := m.service.(Declarer)
	return declares && service.FreeOfSideEffects(name)
}
