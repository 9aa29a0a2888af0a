package http3

// Godwit's two ends tell each other two things that HTTP/3 has no words for. Other
// peers ignore both, as RFC 9114, section 9 requires.
const (
	// instanceSetting is a setting whose value is drawn at random for each call of
	// Serve. It tells a client whether a server is still the one that it knew.
	instanceSetting = 0x676f6477

	// noticeStream is the type of an empty unidirectional stream with which a server
	// asks for no further requests, while it still serves those on their way. It
	// stands in for the first of the two GOAWAYs of RFC 9114, section 5.2, since
	// quic-go sends only the second. A call that the second refuses is lost if it
	// has sent more than it keeps for a repeat.
	noticeStream = 0x676f6478

	// paddingStream is a type of stream that every peer ignores (RFC 9114, section 6.2.3).
	paddingStream = 0x21
)
