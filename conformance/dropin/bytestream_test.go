package dropin_test

import (
	"bytes"
	"slices"
	"sync"
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const chunkSize = 100_000

// A blobStore keeps what is written to it, by name.
type blobStore struct {
	bytestream.UnimplementedByteStreamServer
	blobs sync.Map
}

func (s *blobStore) Write(stream bytestream.ByteStream_WriteServer) error {
	requests, err := drain(stream.Recv)
	if err != nil {
		return err
	}
	var blob []byte
	for _, request := range requests {
		blob = append(blob, request.GetData()...)
	}
	s.blobs.Store(requests[0].GetResourceName(), blob)
	return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: int64(len(blob))})
}

func (s *blobStore) Read(request *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) error {
	blob, ok := s.blobs.Load(request.GetResourceName())
	if !ok {
		return status.Error(codes.NotFound, "no such blob")
	}
	for chunk := range slices.Chunk(blob.([]byte), chunkSize) {
		if err := stream.Send(&bytestream.ReadResponse{Data: chunk}); err != nil {
			return err
		}
	}
	return nil
}

func TestByteStream(t *testing.T) {
	blob := bytes.Repeat([]byte("0123456"), 150_000)
	compare(t, func(r *run) {
		s := grpc.NewServer()
		bytestream.RegisterByteStreamServer(s, new(blobStore))
		client := bytestream.NewByteStreamClient(r.dial(r.start(s)))

		upload, err := client.Write(r.ctx)
		r.must(err)
		for chunk := range slices.Chunk(blob, chunkSize) {
			r.must(upload.Send(&bytestream.WriteRequest{ResourceName: "blob", Data: chunk}))
		}
		written, err := upload.CloseAndRecv()
		r.note("wrote", written.GetCommittedSize(), err)

		for _, name := range []string{"blob", "other"} {
			download, err := client.Read(r.ctx, &bytestream.ReadRequest{ResourceName: name})
			r.must(err)
			replies, err := drain(download.Recv)
			var got []byte
			for _, reply := range replies {
				got = append(got, reply.GetData()...)
			}
			r.note("read", name, bytes.Equal(got, blob), err)
		}
		_, err = client.QueryWriteStatus(r.ctx, new(bytestream.QueryWriteStatusRequest))
		r.note("query", status.Code(err))
		r.expectNotes("wrote 1050000 <nil>", "read blob true <nil>", "no such blob", "query Unimplemented")
	})
}
