package daemon

import "github.com/godwit/godwit"

// Godwit returns the server that the product runs on.
func Godwit(config ServerConfig) Server {
	options := []godwit.ServerOption{
		godwit.Logger(config.Logger),
		godwit.HTTPHandler(config.HTTP),
		godwit.MaxRecvMsgSize(config.MaxRequestBytes),
		godwit.KeepaliveParams(config.Keepalive),
		godwit.KeepaliveEnforcementPolicy(config.EnforcementPolicy),
	}
	if config.TLS != nil {
		options = append(options, godwit.TLSConfig(config.TLS))
	}
	if config.Unary != nil {
		options = append(options, godwit.UnaryInterceptor(config.Unary), godwit.StreamInterceptor(config.Stream))
	}
	return godwit.NewServer(options...)
}
