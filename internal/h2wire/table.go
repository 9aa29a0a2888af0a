package h2wire

import (
	"github.com/godwit/godwit/internal/stream"
)

// staticTable is RFC 7541, appendix A. Index 0 is not used.
var staticTable = [...]stream.Field{
	1: {Name: ":authority"}, {Name: ":method", Value: "GET"}, {Name: ":method", Value: "POST"},
	{Name: ":path", Value: "/"}, {Name: ":path", Value: "/index.html"},
	{Name: ":scheme", Value: "http"}, {Name: ":scheme", Value: "https"},
	8: {Name: ":status", Value: "200"}, {Name: ":status", Value: "204"}, {Name: ":status", Value: "206"},
	{Name: ":status", Value: "304"}, {Name: ":status", Value: "400"}, {Name: ":status", Value: "404"},
	{Name: ":status", Value: "500"},
	15: {Name: "accept-charset"}, {Name: "accept-encoding", Value: "gzip, deflate"}, {Name: "accept-language"},
	{Name: "accept-ranges"}, {Name: "accept"}, {Name: "access-control-allow-origin"}, {Name: "age"},
	{Name: "allow"}, {Name: "authorization"}, {Name: "cache-control"}, {Name: "content-disposition"},
	{Name: "content-encoding"}, {Name: "content-language"}, {Name: "content-length"},
	{Name: "content-location"}, {Name: "content-range"},
	31: {Name: "content-type"}, {Name: "cookie"}, {Name: "date"}, {Name: "etag"}, {Name: "expect"},
	{Name: "expires"}, {Name: "from"}, {Name: "host"}, {Name: "if-match"}, {Name: "if-modified-since"},
	{Name: "if-none-match"}, {Name: "if-range"}, {Name: "if-unmodified-since"}, {Name: "last-modified"},
	{Name: "link"}, {Name: "location"}, {Name: "max-forwards"}, {Name: "proxy-authenticate"},
	{Name: "proxy-authorization"}, {Name: "range"},
	51: {Name: "referer"}, {Name: "refresh"}, {Name: "retry-after"}, {Name: "server"}, {Name: "set-cookie"},
	{Name: "strict-transport-security"}, {Name: "transfer-encoding"}, {Name: "user-agent"}, {Name: "vary"},
	{Name: "via"}, {Name: "www-authenticate"},
}

// staticNames gives the first static index of each name.
var staticNames = func() map[string]int {
	names := map[string]int{}
	for i := len(staticTable) - 1; i > 0; i-- {
		names[staticTable[i].Name] = i
	}
	return names
}()

// FieldSize is what a field counts for, in a table or a header list.
func FieldSize(f stream.Field) int { return len(f.Name) + len(f.Value) + 32 }

type entry struct {
	stream.Field
	// The decoder's verdicts, kept so that each is reached once.
	badName, badValue bool
}

const smallTable = 16 // entries

// A table is a dynamic table (RFC 7541, section 2.3.2).
type table struct {
	// entries, oldest first, slide through array as they are evicted. Most clients add
	// a deadline to the table with each call, so they are not moved each time.
	entries, array []entry
	size, limit    int
	changes        uint64 // grows whenever an index changes its meaning
}

// index converts a position in entries to an HPACK index, and back.
func (t *table) index(i int) int { return len(staticTable) + len(t.entries) - 1 - i }

func (t *table) add(e entry) {
	size := FieldSize(e.Field)
	t.evict(t.limit - size)
	if size > t.limit {
		return
	}
	if len(t.entries) == cap(t.entries) {
		t.makeRoom()
	}
	t.entries = append(t.entries, e)
	t.size += size
}

// makeRoom moves the entries to the front of an array that has room behind them.
func (t *table) makeRoom() {
	n := len(t.entries)
	// Most tables stay small for as long as their connection lasts, so doubling would waste much of them.
	needed, ample := n+1, n+2
	if n >= smallTable {
		needed, ample = n+n/8, n+n/2
	}
	if len(t.array) < needed {
		t.array = make([]entry, ample)
	}
	copy(t.array, t.entries)
	clear(t.array[n:])
	t.entries = t.array[:n]
}

func (t *table) resize(limit int) {
	t.limit = limit
	t.evict(limit)
}

func (t *table) evict(target int) {
	t.changes++
	n := 0
	for ; t.size > target && n < len(t.entries); n++ {
		t.size -= FieldSize(t.entries[n].Field)
	}
	clear(t.entries[:n])
	t.entries = t.entries[n:]
}
