// Package debugpage shows a program's servers and clients as a web page, in place
// of grpc-go's channelz: which methods are busy, failing or slow, which calls have
// run longest, and every connection. Importing it registers nothing.
//
// The page shows peers' addresses and has no authentication of its own, so serve
// it on a private address or behind your own.
package debugpage

import (
	"bytes"
	"cmp"
	_ "embed"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/activity"
	"github.com/godwit/godwit/internal/host"
)

// These bound the connections and the methods listed for one server or client.
const (
	maxRows    = 500
	maxMethods = 200
)

//go:embed page.html
var pageHTML string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"busiest": busiest,
	"first":   func(methods []activity.Method) []activity.Method { return methods[:min(len(methods), maxMethods)] },
	"percent": func(part, whole int64) float64 { return 100 * float64(part) / float64(whole) },
	"short":   short,
}).Parse(pageHTML))

// A Page is an [http.Handler] that shows the servers and clients added to it, in
// that order. The zero Page is empty and ready. It is safe for concurrent use.
type Page struct {
	mu      sync.Mutex // guards entries
	entries []*entry
}

// A view is what the template is given.
type view struct {
	Drawn   time.Time
	Entries []*entry
}

// An entry has a server or a client.
type entry struct {
	Name   string
	Server *godwit.Server
	Board  *activity.Board // the server's
	Client *godwit.ClientConn
}

// AddServer shows server under name, until remove is called. Meanwhile the server
// counts and times its calls, which costs each a little.
func (p *Page) AddServer(name string, server *godwit.Server) (remove func()) {
	if server == nil {
		panic("debugpage: AddServer: the server is nil")
	}
	board, stop := host.Of(server).Activity.Watch()
	unlist := p.add(&entry{Name: name, Server: server, Board: board})
	return func() {
		unlist()
		stop()
	}
}

// AddClient shows client under name, until remove is called.
func (p *Page) AddClient(name string, client *godwit.ClientConn) (remove func()) {
	if client == nil {
		panic("debugpage: AddClient: the client is nil")
	}
	return p.add(&entry{Name: name, Client: client})
}

func (p *Page) add(e *entry) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.entries = append(p.entries, e)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.entries = slices.DeleteFunc(p.entries, func(other *entry) bool { return other == e })
	}
}

// ServeHTTP answers GET and HEAD, at any path, with fresh snapshots.
func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the debug page takes only GET and HEAD", http.StatusMethodNotAllowed)
		return
	}
	p.mu.Lock()
	entries := slices.Clone(p.entries)
	p.mu.Unlock()

	var html bytes.Buffer
	if err := page.Execute(&html, view{time.Now(), entries}); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	// Peers write some of the page's text, such as the reasons for GOAWAY.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	_, _ = html.WriteTo(w) // a client that left needs no page
}

// busiest puts first the connections that an operator is likely looking for.
func busiest(conns []godwit.ConnSnapshot) []godwit.ConnSnapshot {
	slices.SortStableFunc(conns, func(a, b godwit.ConnSnapshot) int {
		return cmp.Or(cmp.Compare(b.QueuedBytes, a.QueuedBytes), cmp.Compare(b.Streams, a.Streams), cmp.Compare(b.TotalStreams, a.TotalStreams))
	})
	return conns[:min(len(conns), maxRows)]
}

// short rounds a time to three significant digits.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
