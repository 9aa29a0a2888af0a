package compare

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/schema"
)

const (
	envelopeSize = 5
	probeTimeout = 30 * time.Second
	maxReplySize = 1 << 30
)

// An exchange is a unary call spelled out as the HTTP request that h2load repeats.
type exchange struct {
	url       string
	header    http.Header
	body      []byte
	http1     bool
	enveloped bool // gRPC or gRPC-Web
}

func newExchange(c *config.Config, r *request) exchange {
	e := exchange{header: http.Header{}, body: r.body, http1: c.HTTP == "1.1", enveloped: strings.HasPrefix(c.Protocol, "grpc")}
	for key, values := range r.metadata {
		for _, value := range values {
			if strings.HasSuffix(key, "-bin") {
				value = base64.RawStdEncoding.EncodeToString([]byte(value))
			}
			e.header.Add(key, value)
		}
	}
	path, contentType := schema.Path(r.method), "application/"+c.Codec
	milliseconds := strconv.FormatInt(min(max(c.Timeout.Milliseconds(), 1), 99_999_999), 10) // gRPC allows eight digits
	switch {
	case e.enveloped:
		e.body = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(r.body))), r.body...)
		contentType = "application/" + c.Protocol
		if c.Codec != "proto" || c.Protocol != "grpc" {
			contentType += "+" + c.Codec
		}
		if c.Protocol == "grpc" {
			e.header.Set("Te", "trailers")
		}
		if c.Timeout > 0 {
			e.header.Set("Grpc-Timeout", milliseconds+"m")
		}
	case c.Protocol == "connect":
		e.header.Set("Connect-Protocol-Version", "1")
		if c.Timeout > 0 {
			e.header.Set("Connect-Timeout-Ms", milliseconds)
		}
	default:
		path = strings.TrimSuffix(cmp.Or(c.TwirpPrefix, "/twirp"), "/") + path
		if c.Codec == "proto" {
			contentType = "application/protobuf"
		}
	}
	e.header.Set("Content-Type", contentType)
	e.url = "https://" + c.Host + path
	if c.Insecure {
		e.url = "http://" + c.Host + path
	}
	return e
}

// call makes the call once and checks its status, as h2load does not. It returns
// the encoded reply, and the size of the HTTP body.
func (e exchange) call(ctx context.Context, transport *http.Transport) (message []byte, size int, err error) {
	response, body, err := e.send(ctx, transport)
	if err != nil {
		return nil, 0, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, 0, fmt.Errorf("HTTP status %s: %.200s", response.Status, body)
	}
	if !e.enveloped {
		return body, len(body), nil
	}
	maps.Copy(response.Header, response.Trailer)
	message, err = unwrap(response.Header, body)
	return message, len(body), err
}

func (e exchange) newTransport() *http.Transport {
	transport := &http.Transport{DisableCompression: true, Protocols: new(http.Protocols),
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} // suites must say skipTLS to use h2load with TLS
	transport.Protocols.SetHTTP1(e.http1)
	transport.Protocols.SetHTTP2(!e.http1)
	transport.Protocols.SetUnencryptedHTTP2(!e.http1)
	return transport
}

func (e exchange) send(ctx context.Context, transport *http.Transport) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(e.body))
	if err != nil {
		return nil, nil, err
	}
	request.Header = e.header
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	return response, body, err
}

// unwrap returns the one message of a successful gRPC or gRPC-Web reply.
func unwrap(fields http.Header, body []byte) ([]byte, error) {
	const trailersFlag = 0x80
	var messages [][]byte
	for len(body) > 0 {
		if len(body) < envelopeSize || uint64(binary.BigEndian.Uint32(body[1:])) > uint64(len(body)-envelopeSize) {
			return nil, fmt.Errorf("the reply ends inside a message")
		}
		end := envelopeSize + int(binary.BigEndian.Uint32(body[1:]))
		if body[0]&trailersFlag == 0 {
			messages = append(messages, body[envelopeSize:end])
		} else {
			for line := range strings.Lines(string(body[envelopeSize:end])) {
				name, value, _ := strings.Cut(line, ":")
				fields.Set(name, strings.TrimSpace(value))
			}
		}
		body = body[end:]
	}
	if status := fields.Get("Grpc-Status"); status != "0" {
		return nil, fmt.Errorf("grpc-status %q: %s", status, fields.Get("Grpc-Message"))
	}
	if len(messages) != 1 {
		return nil, fmt.Errorf("the reply has %d messages", len(messages))
	}
	return messages[0], nil
}
