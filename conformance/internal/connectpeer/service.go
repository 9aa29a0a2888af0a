package connectpeer

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	pb "github.com/godwit/godwit/conformance/internal/conformancepb"
)

// service answers each call as its first request dictates.
type service struct {
	pb.UnimplementedConformanceServiceServer
}

func (service) Unary(ctx context.Context, request *pb.UnaryRequest) (*pb.UnaryResponse, error) {
	payload, err := newResponder(ctx, request).once(request.GetResponseDefinition())
	return &pb.UnaryResponse{Payload: payload}, err
}

func (service) IdempotentUnary(ctx context.Context, request *pb.IdempotentUnaryRequest) (*pb.IdempotentUnaryResponse, error) {
	payload, err := newResponder(ctx, request).once(request.GetResponseDefinition())
	return &pb.IdempotentUnaryResponse{Payload: payload}, err
}

func (service) ClientStream(stream pb.ConformanceService_ClientStreamServer) error {
	r := newResponder(stream.Context())
	var plan *pb.UnaryResponseDefinition
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		r.unreported = append(r.unreported, request)
		if len(r.unreported) == 1 {
			plan = request.GetResponseDefinition()
		}
	}
	payload, err := r.once(plan)
	if err != nil {
		return err
	}
	return stream.SendAndClose(&pb.ClientStreamResponse{Payload: payload})
}

func (service) ServerStream(request *pb.ServerStreamRequest, stream pb.ConformanceService_ServerStreamServer) error {
	return newResponder(stream.Context(), request).stream(request.GetResponseDefinition(), nil, func(payload *pb.ConformancePayload) error {
		return stream.Send(&pb.ServerStreamResponse{Payload: payload})
	})
}

func (service) BidiStream(stream pb.ConformanceService_BidiStreamServer) error {
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	r := newResponder(stream.Context(), first)
	ended := false
	receive := func() error {
		request, err := stream.Recv()
		if err == nil {
			r.unreported = append(r.unreported, request)
		}
		ended = errors.Is(err, io.EOF)
		if ended {
			return nil
		}
		return err
	}
	for !first.GetFullDuplex() && !ended {
		if err := receive(); err != nil {
			return err
		}
	}
	return r.stream(first.GetResponseDefinition(), func() error {
		if ended {
			return nil
		}
		return receive()
	}, func(payload *pb.ConformancePayload) error {
		return stream.Send(&pb.BidiStreamResponse{Payload: payload})
	})
}

// A responder plays one call's response definition.
type responder struct {
	ctx        context.Context
	timeoutMs  *int64
	unreported []proto.Message // requests that no reply has yet echoed
	replied    bool
}

func newResponder(ctx context.Context, requests ...proto.Message) *responder {
	r := &responder{ctx: ctx, unreported: requests}
	if deadline, ok := ctx.Deadline(); ok {
		r.timeoutMs = new(time.Until(deadline).Milliseconds())
	}
	return r
}

func (r *responder) once(plan *pb.UnaryResponseDefinition) (*pb.ConformancePayload, error) {
	if err := r.setMetadata(plan.GetResponseHeaders(), plan.GetResponseTrailers()); err != nil {
		return nil, err
	}
	if err := sleep(r.ctx, plan.GetResponseDelayMs()); err != nil {
		return nil, err
	}
	if plan.GetError() != nil {
		return nil, r.fail(plan.GetError())
	}
	info, err := r.report()
	return &pb.ConformancePayload{Data: plan.GetResponseData(), RequestInfo: info}, err
}

// stream sends each reply of the plan, and calls afterEach between it and what follows.
func (r *responder) stream(plan *pb.StreamResponseDefinition, afterEach func() error, send func(*pb.ConformancePayload) error) error {
	if err := r.setMetadata(plan.GetResponseHeaders(), plan.GetResponseTrailers()); err != nil {
		return err
	}
	if plan != nil {
		if err := grpc.SendHeader(r.ctx, nil); err != nil {
			return err
		}
	}
	for _, data := range plan.GetResponseData() {
		if err := sleep(r.ctx, plan.GetResponseDelayMs()); err != nil {
			return err
		}
		info, err := r.report()
		if err == nil {
			err = send(&pb.ConformancePayload{Data: data, RequestInfo: info})
		}
		if err == nil && afterEach != nil {
			err = afterEach()
		}
		if err != nil {
			return err
		}
	}
	if plan.GetError() != nil {
		return r.fail(plan.GetError())
	}
	return nil
}

func (r *responder) setMetadata(headers, trailers []*pb.Header) error {
	header, headerErr := toMetadata(headers)
	trailer, trailerErr := toMetadata(trailers)
	return errors.Join(headerErr, trailerErr, grpc.SetHeader(r.ctx, header), grpc.SetTrailer(r.ctx, trailer))
}

// report describes what has arrived since the last reply, or returns nil if nothing has.
func (r *responder) report() (*pb.ConformancePayload_RequestInfo, error) {
	if r.replied && len(r.unreported) == 0 {
		return nil, nil
	}
	info := new(pb.ConformancePayload_RequestInfo)
	if !r.replied {
		md, _ := metadata.FromIncomingContext(r.ctx)
		info.RequestHeaders, info.TimeoutMs = toHeaders(md), r.timeoutMs
	}
	for _, request := range r.unreported {
		packed, err := anypb.New(request)
		if err != nil {
			return nil, err
		}
		info.Requests = append(info.Requests, packed)
	}
	r.replied, r.unreported = true, nil
	return info, nil
}

// fail builds the dictated error. It carries the report if no reply has.
func (r *responder) fail(plan *pb.Error) error {
	details := slices.Clone(plan.GetDetails())
	if !r.replied {
		info, err := r.report()
		if err != nil {
			return err
		}
		packed, err := anypb.New(info)
		if err != nil {
			return err
		}
		details = append(details, packed)
	}
	return status.ErrorProto(&spb.Status{Code: int32(plan.GetCode()), Message: plan.GetMessage(), Details: details})
}

func sleep(ctx context.Context, ms uint32) error {
	if ms == 0 {
		return nil
	}
	select {
	case <-time.After(time.Duration(ms) * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
