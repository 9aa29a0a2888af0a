// Package longpath simulates a long or slow network path, and measures Godwit beside
// grpc-go on one.
package longpath

import (
	"bytes"
	"net"
	"time"
)

// A Path delays bytes in one direction.
type Path struct {
	Delay time.Duration
	Rate  int // in bytes a second; zero for no limit
}

type packet struct {
	data []byte
	due  time.Time
}

// Join carries bytes both ways between a and b until either closes.
func (p Path) Join(a, b net.Conn) {
	go p.carry(a, b)
	go p.carry(b, a)
}

// Pipe returns the ends of a connection in memory that takes the path.
func (p Path) Pipe() (near, far net.Conn) {
	near, a := net.Pipe()
	far, b := net.Pipe()
	p.Join(a, b)
	return near, far
}

func (p Path) carry(to, from net.Conn) {
	// This is room for more than any window.
	packets := make(chan packet, 1<<14)
	go p.send(packets, from)
	for next := range packets {
		time.Sleep(time.Until(next.due))
		if _, err := to.Write(next.data); err != nil {
			_ = from.Close() // That ends the packets.
		}
	}
	_ = to.Close() // The other direction reports any failure.
}

// send takes bytes no faster than the path's rate, so that the rest wait in their sender.
func (p Path) send(packets chan<- packet, from net.Conn) {
	defer close(packets)
	room := make([]byte, 64<<10)
	for free := time.Now(); ; {
		n, err := from.Read(room)
		if err != nil {
			return
		}
		if p.Rate > 0 {
			// A sleep that ran over is made up for, but idle time is not saved up.
			if earliest := time.Now().Add(-5 * time.Millisecond); free.Before(earliest) {
				free = earliest
			}
			free = free.Add(time.Duration(n) * time.Second / time.Duration(p.Rate))
			time.Sleep(time.Until(free))
		}
		packets <- packet{bytes.Clone(room[:n]), time.Now().Add(p.Delay)}
	}
}
