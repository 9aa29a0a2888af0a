package socket

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/test/testcert"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func randomBytes(n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(p)
	return p
}

// A tappedSocket lets a test see and change how a peer's TLS uses its socket.
type tappedSocket struct {
	*net.TCPConn
	trickle bool // Write sends a few bytes at a time
	sawEOF  bool
}

func (s *tappedSocket) Read(p []byte) (int, error) {
	n, err := s.TCPConn.Read(p)
	s.sawEOF = s.sawEOF || errors.Is(err, io.EOF)
	return n, err
}

func (s *tappedSocket) Write(p []byte) (int, error) {
	if !s.trickle {
		return s.TCPConn.Write(p)
	}
	for sent := 0; sent < len(p); {
		n, err := s.TCPConn.Write(p[sent:min(sent+1+sent/2, len(p))])
		sent += n
		if err != nil {
			return sent, err
		}
		time.Sleep(50 * time.Microsecond)
	}
	return len(p), nil
}

// A tlsPair is our end of a connection and a peer that uses crypto/tls as usual.
type tlsPair struct {
	ours Socket
	peer *tls.Conn
	tap  *tappedSocket
}

func newTLSPair(t *testing.T, weServe bool, server, client *tls.Config) tlsPair {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer l.Close()
	near, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	must(t, err)
	far, err := l.AcceptTCP()
	must(t, err)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	must(t, near.SetWriteBuffer(64<<10))
	must(t, far.SetDeadline(time.Now().Add(time.Minute)))

	client.ServerName = "localhost"
	tap := &tappedSocket{TCPConn: far}
	ours, peer := tls.Client(near, client), tls.Server(tap, server)
	if weServe {
		ours, peer = tls.Server(near, server), tls.Client(tap, client)
	}
	shaken := make(chan error, 1)
	go func() { shaken <- peer.Handshake() }()
	must(t, errors.Join(ours.Handshake(), <-shaken))
	return tlsPair{ours: New(Exclusive(ours)), peer: peer, tap: tap}
}

// eachFilter runs test on a filtered server and client, in each version of TLS.
func eachFilter(t *testing.T, test func(*testing.T, tlsPair)) {
	id := testcert.New(t)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for role, weServe := range map[string]bool{"server": true, "client": false} {
			t.Run(tls.VersionName(version)+" "+role, func(t *testing.T) {
				t.Parallel()
				server := id.Server()
				server.MaxVersion = version
				pair := newTLSPair(t, weServe, server, id.Client())
				if pair.ours.filter == nil {
					t.Fatal("there is no filter; has crypto/tls changed?")
				}
				test(t, pair)
			})
		}
	}
}

func TestTLSRecordsMayArriveInPieces(t *testing.T) {
	eachFilter(t, func(t *testing.T, p tlsPair) {
		want := randomBytes(700_000)
		written := make(chan error, 1)
		go func() {
			_, whole := p.peer.Write(want[5:650_000])
			p.tap.trickle = true
			_, trickled := p.peer.Write(want[650_000:])
			written <- errors.Join(whole, trickled, p.peer.CloseWrite())
		}()
		consumer := &chunker{size: 70_000}
		if err := readAll(p.ours, consumer, want[:5]); !errors.Is(err, io.EOF) {
			t.Errorf("close_notify gives %v", err)
		}
		must(t, <-written)
		if !bytes.Equal(consumer.got, want) {
			t.Errorf("got %d bytes that are not the %d sent", len(consumer.got), len(want))
		}
	})
}

func TestTLSSlowPeerGetsEveryByteAndThenCloseNotify(t *testing.T) {
	eachFilter(t, func(t *testing.T, p tlsPair) {
		var want []byte
		var rest [][]byte
		for size := 1; rest == nil; size = size*3 + 1 {
			data := randomBytes(size % 900_000)
			want = append(want, data...)
			rest = p.ours.TryWrite([][]byte{data[:len(data)/3], nil, data[len(data)/3:]})
		}
		if held := p.ours.filter.sending.Len() + p.ours.filter.sealed.Len(); held > maxSealed {
			t.Errorf("%d bytes of records wait for the peer", held)
		}
		last := randomBytes(1 << 20)
		want = append(want, last...)
		written := make(chan error, 1)
		go func() {
			defer p.ours.CloseWrite()
			written <- p.ours.WriteAll(append(rest, last))
		}()
		got, err := io.ReadAll(p.peer)
		must(t, errors.Join(err, <-written))
		if !bytes.Equal(got, want) || p.tap.sawEOF {
			t.Errorf("got %d of %d bytes; ended without close_notify: %v", len(got), len(want), p.tap.sawEOF)
		}
	})
}

func TestTLSTriedWriteReportsRecordsThatItCouldNotSend(t *testing.T) {
	eachFilter(t, func(t *testing.T, p tlsPair) {
		data, sent := randomBytes(5000), 0
		var rest [][]byte
		for rest == nil {
			rest = p.ours.TryWrite([][]byte{data})
			sent += len(data)
		}
		written := make(chan error, 1)
		go func() { written <- p.ours.WriteAll(rest) }()
		_, err := io.CopyN(io.Discard, p.peer, int64(sent))
		must(t, errors.Join(err, <-written))
	})
}

func TestTLSCloseSendsCloseNotify(t *testing.T) {
	eachFilter(t, func(t *testing.T, p tlsPair) {
		must(t, p.ours.Close())
		if _, err := p.peer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || p.tap.sawEOF {
			t.Errorf("the peer read %v; ended without close_notify: %v", err, p.tap.sawEOF)
		}
		if err := p.ours.WriteAll(p.ours.TryWrite([][]byte{{1}})); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a later write gives %v", err)
		}
	})
}

func TestTLSCloseEndsABlockedWrite(t *testing.T) {
	eachFilter(t, func(t *testing.T, p tlsPair) {
		must(t, p.tap.SetReadBuffer(4<<10))
		written := make(chan error, 1)
		go func() { written <- p.ours.WriteAll([][]byte{make([]byte, 8<<20)}) }()
		_, err := p.peer.Read(make([]byte, 1))
		must(t, err)
		_ = p.ours.Close()
		if err := <-written; !errors.Is(err, net.ErrClosed) {
			t.Errorf("the write gives %v", err)
		}
	})
}

func TestTLSIdleConnectionHoldsNoBufferAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	id := testcert.New(t)
	p := newTLSPair(t, true, id.Server(), id.Client())
	_, err := p.peer.Write([]byte("ab"))
	must(t, errors.Join(err, p.ours.WriteAll([][]byte{{1}, {2}})))
	consumer, f := &chunker{size: 2}, p.ours.filter
	if err := p.ours.ReadInto(consumer, nil); !errors.Is(err, ErrIdle) {
		t.Fatalf("silence gives %v", err)
	}
	if f.plaintext.held != nil || f.unopened != nil || f.sealed != nil || f.sending != nil || f.vector[0] != nil {
		t.Error("an idle connection holds a buffer")
	}
	_, err = p.peer.Write([]byte("cd"))
	must(t, errors.Join(err, p.peer.CloseWrite()))
	if err := readAll(p.ours, consumer, nil); !errors.Is(err, io.EOF) || string(consumer.got) != "abcd" {
		t.Errorf("got %q and %v", consumer.got, err)
	}
}

func TestTLSAlteredRecordIsAnsweredWithAnAlert(t *testing.T) {
	eachFilter(t, func(t *testing.T, p tlsPair) {
		_, err := p.tap.Write(append([]byte{23, 3, 3, 0, 40}, make([]byte, 40)...))
		must(t, err)
		ourErr := readAll(p.ours, &chunker{size: 1}, nil)
		_ = p.ours.Close()
		_, peerErr := p.peer.Read(make([]byte, 1))
		for _, err := range []error{ourErr, peerErr} {
			if err == nil || !strings.Contains(err.Error(), "bad record MAC") {
				t.Errorf("reading gives %v", err)
			}
		}
	})
}

func TestTLSCanBeReadAfterItsConsumerFails(t *testing.T) {
	eachFilter(t, func(t *testing.T, p tlsPair) {
		go func() {
			_, _ = p.peer.Write(make([]byte, 400_000)) // The count below shows a failure.
			_ = p.peer.CloseWrite()
		}()
		refusal, seen := errors.New("refused"), 0
		err := readAll(p.ours, consumerFunc(func(p []byte) (int, error) {
			seen += len(p)
			if seen > 100_000 {
				return len(p), refusal
			}
			return len(p), nil
		}), nil)
		rest, restErr := io.Copy(io.Discard, p.ours)
		if !errors.Is(err, refusal) || restErr != nil || seen+int(rest) != 400_000 {
			t.Errorf("read %d bytes and %v, then %d and %v", seen, err, rest, restErr)
		}
	})
}

func TestTLSClientKeepsASessionTicketThatSpansRecords(t *testing.T) {
	t.Parallel()
	id := testcert.New(t)
	server, client := id.Server(), id.Client()
	client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	server.WrapSession = func(state tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
		session.Extra = [][]byte{make([]byte, 20_000)}
		return server.EncryptTicket(state, session)
	}
	first := newTLSPair(t, false, server, client)
	must(t, first.peer.CloseWrite())
	if err := readAll(first.ours, &chunker{size: 1}, nil); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	if !newTLSPair(t, false, server, client).peer.ConnectionState().DidResume {
		t.Error("the session was not resumed")
	}
}

func TestTLSThatMayRenegotiateIsNotFiltered(t *testing.T) {
	t.Parallel()
	id := testcert.New(t)
	server, client := id.Server(), id.Client()
	server.MaxVersion, client.Renegotiation = tls.VersionTLS12, tls.RenegotiateOnceAsClient
	p := newTLSPair(t, false, server, client)
	if p.ours.CanTryWrite() {
		t.Error("the connection is filtered")
	}
	must(t, p.ours.WriteAll([][]byte{[]byte("a"), []byte("b")}))
	p.ours.CloseWrite()
	if got, err := io.ReadAll(p.peer); string(got) != "ab" || err != nil {
		t.Errorf("the peer read %q and %v", got, err)
	}
}

// A rekeyer writes a client's TLS 1.3 records itself, since crypto/tls never asks
// for a key update (RFC 8446, sections 4.6.3, 5.2 and 7).
type rekeyer struct {
	t        *testing.T
	secret   []byte
	sequence uint64
}

func newRekeyingPair(t *testing.T) (tlsPair, *rekeyer) {
	id := testcert.New(t)
	var log strings.Builder
	client := id.Client()
	client.KeyLogWriter = &log
	p := newTLSPair(t, true, id.Server(), client)
	if suite := p.peer.ConnectionState().CipherSuite; suite != tls.TLS_AES_128_GCM_SHA256 {
		t.Fatalf("the test needs a processor with AES; it got %s", tls.CipherSuiteName(suite))
	}
	_, line, _ := strings.Cut(log.String(), "CLIENT_TRAFFIC_SECRET_0")
	secret, err := hex.DecodeString(strings.Fields(line)[1])
	must(t, err)
	return p, &rekeyer{t: t, secret: secret}
}

func (r *rekeyer) expand(label string, size int) []byte {
	label = "tls13 " + label
	key, err := hkdf.Expand(sha256.New, r.secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size)
	must(r.t, err)
	return key
}

func (r *rekeyer) record(content []byte, kind byte) []byte {
	block, err := aes.NewCipher(r.expand("key", 16))
	must(r.t, err)
	aead, err := cipher.NewGCM(block)
	must(r.t, err)
	nonce := r.expand("iv", 12)
	binary.BigEndian.PutUint64(nonce[4:], binary.BigEndian.Uint64(nonce[4:])^r.sequence)
	r.sequence++
	header := []byte{23, 3, 3, 0, byte(len(content) + 1 + aead.Overhead())}
	return aead.Seal(bytes.Clone(header), nonce, append(content, kind), header)
}

// update returns a request for new keys, in two records, and a byte of data in ours.
func (r *rekeyer) update(data byte) []byte {
	const handshake, application = 22, 23
	records := append(r.record([]byte{24, 0}, handshake), r.record([]byte{0, 1, 1}, handshake)...)
	r.secret, r.sequence = r.expand("traffic upd", sha256.Size), 0
	return append(records, r.record([]byte{data}, application)...)
}

func TestTLSKeysChangeBetweenReplies(t *testing.T) {
	t.Parallel()
	p, rekey := newRekeyingPair(t)
	p.tap.trickle = true
	received, ended := make(chan []byte, 1), make(chan error, 1)
	go func() {
		ended <- readAll(p.ours, consumerFunc(func(p []byte) (int, error) {
			if len(p) > 0 {
				received <- bytes.Clone(p)
			}
			return len(p), nil
		}), nil)
	}()
	for want := range byte(20) {
		_, err := p.tap.Write(rekey.update(want))
		must(t, err)
		select {
		case data := <-received:
			must(t, p.ours.WriteAll([][]byte{data}))
		case err := <-ended:
			t.Fatal(err)
		}
		var got [1]byte
		if _, err := p.peer.Read(got[:]); err != nil || got[0] != want {
			t.Fatalf("reply %d is %d and %v", want, got[0], err)
		}
	}
	must(t, p.ours.Close())
	<-ended
}

func TestTLSAnswersToKeyUpdatesAreBounded(t *testing.T) {
	t.Parallel()
	p, rekey := newRekeyingPair(t)
	for p.ours.TryWrite([][]byte{make([]byte, recordSize)}) == nil {
	}
	ended := make(chan error, 1)
	go func() {
		ended <- readAll(p.ours, &chunker{size: 1}, nil)
		_ = p.ours.Close()
	}()
	const answerSize = 27
	for range 10 * maxSealed / answerSize {
		if _, err := p.tap.Write(rekey.update(0)); err != nil {
			break
		}
	}
	_ = p.tap.CloseWrite()
	if err := <-ended; errors.Is(err, io.EOF) {
		t.Error("every answer was queued for a peer that reads nothing")
	}
}
