package quota

import "io"

// writeStep is how much of a reply is written between two reports of progress.
const writeStep = 64 << 10

// Write is for a transport whose writes wait for the client. It writes p to w, and
// counts it meanwhile. With last, p ends the response. The caller reports
// Sent(0, OwnTurn) once it has flushed w.
func (a *Account) Write(w io.Writer, p []byte, last bool) error {
	size := len(p)
	a.Queued(size, OwnTurn)
	for a != nil && len(p) > writeStep {
		if _, err := w.Write(p[:writeStep]); err != nil {
			return err
		}
		p = p[writeStep:]
		a.Sent(size, OwnTurn) // What has gone is still in memory.
	}
	if last {
		a.Replied()
	}
	if len(p) == 0 {
		return nil
	}
	_, err := w.Write(p)
	return err
}
