package stream

// A Field is a header or trailer. Its name is in lower case.
type Field struct {
	Name, Value string
}

// A Head opens a request or a response. It never changes once sent or received:
// streams with equal heads may share one.
type Head struct {
	Method, Scheme, Authority, Path string // requests; Path includes the query
	Status                          int    // responses
	Fields                          []Field
	WireLen                         int // of a received head, where the transport knows it
}

// Get returns the first value of the named field, or "".
func (h *Head) Get(name string) string {
	for i := range h.Fields {
		if h.Fields[i].Name == name {
			return h.Fields[i].Value
		}
	}
	return ""
}

// fieldOverhead is added for each field of a header list (RFC 9113, section 6.5.2).
const fieldOverhead = 32

// Size returns what the head counts for against a limit on header lists.
func (h *Head) Size() int64 {
	pseudo := len(":status200") + fieldOverhead
	if h.Status == 0 {
		pseudo = len(":method:scheme:authority:path") + 4*fieldOverhead + len(h.Method) + len(h.Scheme) + len(h.Authority) + len(h.Path)
	}
	return int64(pseudo) + ListSize(h.Fields)
}

// ListSize returns what fields count for against a limit on header lists.
func ListSize(fields []Field) (size int64) {
	for i := range fields {
		size += int64(len(fields[i].Name) + len(fields[i].Value) + fieldOverhead)
	}
	return size
}
