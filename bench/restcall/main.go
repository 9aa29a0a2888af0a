// Command restcall is the generator of the REST rows. It writes prepared HTTP/1.1
// requests, since net/http's client costs more than the servers that it would measure.
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/corpus"
	"github.com/godwit/godwit/cmd/bench/internal/storefront"
)

var post = flag.Bool("post", false, "post the pages of the corpus, in place of getting orders")

func main() {
	contestant.Main(contestant.Stack{Dial: dial, Multiplexes: func() bool { return false }})
}

// An exchange is a request, and what its reply must hold.
type exchange struct {
	request []byte
	reply   proto.Message

	mu      sync.Mutex
	checked []byte // a body that has been decoded and found right
}

var exchanges = sync.OnceValues(func() ([]*exchange, error) {
	const header = " HTTP/1.1\r\nHost: shop.test\r\nUser-Agent: restcall\r\nAccept: application/json\r\n"
	var all []*exchange
	if !*post {
		for _, order := range storefront.Orders() {
			all = append(all, &exchange{request: []byte("GET /v1/" + order.GetName() + "?" + storefront.Query + header + "\r\n"), reply: order})
		}
		return all, nil
	}
	for _, page := range corpus.Pages() {
		body, err := protojson.Marshal(page)
		if err != nil {
			return nil, err
		}
		request := fmt.Appendf(nil, "POST /v1/orders:echo%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", header, len(body), body)
		all = append(all, &exchange{request: request, reply: page})
	}
	return all, nil
})

// check decodes a body only if it differs from the last right one, so every reply is checked.
func (e *exchange) check(body []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.checked != nil && bytes.Equal(body, e.checked) {
		return nil
	}
	got := e.reply.ProtoReflect().New().Interface()
	if err := protojson.Unmarshal(body, got); err != nil {
		return err
	}
	if !proto.Equal(got, e.reply) {
		return errors.New("the reply is not the message that was asked for")
	}
	e.checked = bytes.Clone(body)
	return nil
}

// A caller takes the exchanges in turn, on one connection.
type caller struct {
	conn      net.Conn
	reader    *bufio.Reader
	body      bytes.Buffer
	exchanges []*exchange
	turn      int
}

// dialled starts each connection at another exchange.
var dialled int

func dial(address string, config *tls.Config) (contestant.Client, error) {
	all, err := exchanges()
	if err != nil {
		return contestant.Client{}, err
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return contestant.Client{}, err
	}
	if config != nil {
		conn = tls.Client(conn, config)
	}
	dialled++
	c := &caller{conn: conn, reader: bufio.NewReaderSize(conn, 64<<10), exchanges: all, turn: dialled}
	return contestant.Client{REST: c.call, Close: conn.Close}, nil
}

func (c *caller) call(context.Context) error {
	c.turn++
	e := c.exchanges[c.turn%len(c.exchanges)]
	if _, err := c.conn.Write(e.request); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	c.body.Reset()
	if _, err := io.Copy(&c.body, response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP status %d: %.200s", response.StatusCode, &c.body)
	}
	return e.check(c.body.Bytes())
}
