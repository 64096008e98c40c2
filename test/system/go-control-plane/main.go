// Serves ADS with go-control-plane, an implementation that does not share our readings of the protocol.
// Each line of standard input is a snapshot: a JSON list of {"type": URL, "body": base64}.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"os"

	_ "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/anypb"
)

type encodedResource struct {
	Type string
	Body []byte
}

// everyNode gives all clients the same snapshot.
type everyNode struct{}

func (everyNode) ID(*core.Node) string { return "" }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func toSnapshot(version string, encoded []encodedResource) *cache.Snapshot {
	byType := map[string][]types.Resource{}
	for _, resource := range encoded {
		message := must((&anypb.Any{TypeUrl: resource.Type, Value: resource.Body}).UnmarshalNew())
		byType[resource.Type] = append(byType[resource.Type], message)
	}
	return must(cache.NewSnapshot(version, byType))
}

func main() {
	address := flag.String("address", "127.0.0.1:0", "where to listen")
	chain := flag.String("chain", "", "the server's certificate chain")
	key := flag.String("key", "", "the server's key")
	flag.Parse()

	snapshots := cache.NewSnapshotCache(false, everyNode{}, nil)
	certificate := must(tls.LoadX509KeyPair(*chain, *key))
	grpcServer := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&certificate)))
	discovery.RegisterAggregatedDiscoveryServiceServer(grpcServer, server.NewServer(context.Background(), snapshots, nil))
	go grpcServer.Serve(must(net.Listen("tcp", *address)))

	input := json.NewDecoder(os.Stdin)
	for count := 1; ; count++ {
		var encoded []encodedResource
		if input.Decode(&encoded) != nil {
			return
		}
		version := fmt.Sprintf("%d/%d", os.Getpid(), count)
		if err := snapshots.SetSnapshot(context.Background(), "", toSnapshot(version, encoded)); err != nil {
			log.Fatal(err)
		}
	}
}
