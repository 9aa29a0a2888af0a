package h2wire

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/godwit/godwit/internal/stream"
)

// The pseudo-headers, as bits.
const (
	hasMethod = 1 << iota
	hasScheme
	hasAuthority
	hasPath
	hasStatus
)

// A Block is a decoded field block. It never changes once decoded.
type Block struct {
	Head          stream.Head
	ContentLength int64 // -1 when absent
	TooLarge      bool  // above the header list limit; Head is incomplete

	pseudo    uint8
	unique    bool   // not worth caching
	malformed string // why no kind of message may hold these fields
	notInH2   string // a field that HTTP/2 forbids in requests
}

func newBlock(wireLen, fields int) *Block {
	b := &Block{ContentLength: -1}
	b.Head.Fields, b.Head.WireLen = make([]stream.Field, 0, fields), wireLen
	return b
}

// add applies RFC 9113, sections 8.2 and 8.3.
func (b *Block) add(e entry) {
	switch {
	case b.malformed != "":
		return
	case e.badName || e.badValue:
		b.malformed = fmt.Sprintf("invalid character in field %.64q", e.Name)
		return
	case e.Name[0] == ':':
		b.addPseudo(e.Field)
		return
	}
	if stream.HopByHop(e.Name) {
		b.notInH2 = e.Name
	}
	switch e.Name {
	case "te":
		if !strings.EqualFold(e.Value, "trailers") {
			b.notInH2 = e.Name
		}
	case "content-length":
		n, err := strconv.ParseUint(e.Value, 10, 63)
		if err != nil || b.ContentLength >= 0 && b.ContentLength != int64(n) {
			b.malformed = "invalid content-length"
		}
		b.ContentLength = int64(n)
	}
	b.Head.Fields = append(b.Head.Fields, e.Field)
}

func (b *Block) addPseudo(f stream.Field) {
	var bit uint8
	switch f.Name {
	case ":method":
		if !httpguts.ValidHeaderFieldName(f.Value) { // both are tokens
			b.malformed = fmt.Sprintf("invalid :method %.16q", f.Value)
		}
		bit, b.Head.Method = hasMethod, f.Value
	case ":scheme":
		bit, b.Head.Scheme = hasScheme, f.Value
	case ":authority":
		bit, b.Head.Authority = hasAuthority, f.Value
	case ":path":
		bit, b.Head.Path = hasPath, f.Value
	case ":status":
		status, err := strconv.ParseUint(f.Value, 10, 16)
		if err != nil || len(f.Value) != 3 || status < 100 {
			b.malformed = fmt.Sprintf("invalid :status %.16q", f.Value)
		}
		bit, b.Head.Status = hasStatus, int(status)
	default:
		b.malformed = fmt.Sprintf("unknown pseudo-header %.64q", f.Name)
	}
	switch {
	case b.pseudo&bit != 0:
		b.malformed = "repeated " + f.Name
	case len(b.Head.Fields) > 0:
		b.malformed = "pseudo-header after a regular field"
	}
	b.pseudo |= bit
}

// HasPseudo reports whether the block holds any pseudo-header, as heads do and
// trailers do not.
func (b *Block) HasPseudo() bool { return b.pseudo != 0 }

// HasConnectionField reports whether the block holds a field that describes an
// HTTP/1.1 connection (RFC 9113, section 8.2.2).
func (b *Block) HasConnectionField() bool { return b.notInH2 != "" }

// Tolerated returns the content length and the RequestFault by the looser rules of
// grpc-go's server. In a gRPC request, that server ignores content-length and every
// connection-specific field except "connection" itself. Gateways that copy all HTTP
// headers into metadata depend on this.
func (b *Block) Tolerated() (contentLength int64, fault string) {
	if b.notInH2 == "" && b.ContentLength < 0 {
		return b.ContentLength, b.RequestFault()
	}
	contentType, _, _ := strings.Cut(b.Head.Get("content-type"), "+")
	hasConnection := slices.ContainsFunc(b.Head.Fields, func(f stream.Field) bool { return f.Name == "connection" })
	if contentType != "application/grpc" || hasConnection {
		return b.ContentLength, b.RequestFault()
	}
	return -1, b.pseudoFault()
}

// RequestFault says why the block is not a request's head, or returns "".
func (b *Block) RequestFault() string {
	if b.malformed == "" && b.notInH2 != "" {
		return "connection-specific field " + b.notInH2
	}
	return b.pseudoFault()
}

// pseudoFault is RequestFault without the rule on connection-specific fields.
func (b *Block) pseudoFault() string {
	switch h := &b.Head; {
	case b.malformed != "":
		return b.malformed
	case b.pseudo&hasStatus != 0:
		return ":status in a request"
	case h.Method == "CONNECT":
		if b.pseudo != hasMethod|hasAuthority {
			return "CONNECT takes :authority alone"
		}
	case h.Method == "" || h.Scheme == "" || h.Path == "":
		return "missing :method, :scheme or :path"
	}
	return ""
}

// ResponseFault says why the block is not a response's head, or returns "".
func (b *Block) ResponseFault() string {
	if b.malformed == "" && b.pseudo != hasStatus {
		return "a response needs :status and no other pseudo-header"
	}
	return b.malformed
}

// TrailersFault says why the block is not trailers, or returns "".
func (b *Block) TrailersFault() string {
	if b.malformed == "" && b.pseudo != 0 {
		return "pseudo-header in trailers"
	}
	return b.malformed
}

func validName(name string) bool {
	if len(name) > 1 && name[0] == ':' {
		name = name[1:]
	}
	for i := range len(name) {
		if c := name[i]; !httpguts.IsTokenRune(rune(c)) || 'A' <= c && c <= 'Z' {
			return false
		}
	}
	return name != ""
}

// validValue allows spaces at either end, which RFC 9113 does not, because
// grpc-go sends metadata and status messages with them.
func validValue(value string) bool { return httpguts.ValidHeaderFieldValue(value) }
