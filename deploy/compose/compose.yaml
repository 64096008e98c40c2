# A control plane, and one app with a sidecar, with no Kubernetes. In this folder:
#   docker compose up --build --detach
#   docker compose exec sidecar holdfast status
# The app calls itself by its mesh name, and answers with the identities that mutual TLS proved:
#   docker compose exec app node --eval 'fetch(process.env.URL).then((reply) => reply.text()).then(console.log)'
# The same call works after these, from saved state:
#   docker compose stop control-plane
#   docker compose restart sidecar
# To remove it all:
#   docker compose down --volumes
name: holdfast

x-container: &container
  image: ${HOLDFAST_IMAGE:-holdfast:local}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]

services:
  # What kubelet would do: hands the sidecar its volumes, the mesh's root and a token.
  volumes:
    <<: *container
    build: ../..
    user: "0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - |
        holdfast control-plane token default/hello --ca-dir /volumes/ca >/volumes/token/istio-token
        cp /volumes/ca/root-cert.pem /volumes/root/
        chown -R 1337:1337 /volumes/*
    volumes:
      - ca:/volumes/ca
      - root:/volumes/root
      - token:/volumes/token
      - proxy:/volumes/proxy
      - data:/volumes/data
      - socket:/volumes/socket

  control-plane:
    <<: *container
    command: [control-plane, --config-dir=/config, "--secureGRPCAddr=0.0.0.0:15012"]
    depends_on:
      volumes: { condition: service_completed_successfully }
    networks:
      mesh: { ipv4_address: 172.30.15.2 }
    volumes:
      - ./config:/config:ro
      - ca:/etc/cacerts

  # Its network is the Pod's. Its user must not be 1337, whose traffic is not captured.
  app:
    <<: *container
    user: "1000"
    entrypoint: [node, --eval]
    command:
      - |
        http.createServer((request, response) => response.end(request.headers["x-forwarded-client-cert"])).listen(9080);
        process.on("SIGTERM", () => process.exit());
    depends_on:
      volumes: { condition: service_completed_successfully }
    environment:
      URL: http://hello.default.svc.cluster.local:9080/
    extra_hosts:
      istiod.istio-system.svc: 172.30.15.2
      hello.default.svc.cluster.local: 172.30.15.100
    networks:
      mesh: { ipv4_address: 172.30.15.10 }

  capture:
    <<: *container
    user: "0"
    read_only: false
    cap_add: [NET_ADMIN, NET_RAW]
    network_mode: service:app
    command: [istio-iptables, -u, "1337", -i, "*", -b, "*", -d, "15090,15021,15020"]

  sidecar:
    <<: *container
    network_mode: service:app
    command: [proxy, sidecar]
    restart: unless-stopped
    depends_on:
      capture: { condition: service_completed_successfully }
    environment:
      POD_NAME: hello
      POD_NAMESPACE: default
      SERVICE_ACCOUNT: hello
      INSTANCE_IP: 172.30.15.10
      # A container's tmpfs would not outlast a restart, so the key goes to a volume on disk.
      HOLDFAST_SAVE_KEYS: always
    volumes:
      - root:/var/run/secrets/istio:ro
      - token:/var/run/secrets/tokens:ro
      - socket:/var/run/secrets/workload-spiffe-uds
      - proxy:/etc/istio/proxy
      - data:/var/lib/istio/data

networks:
  mesh:
    internal: true
    ipam:
      config: [{ subnet: 172.30.15.0/24 }]

volumes:
  ca:
  root:
  token:
  proxy:
  data:
  socket:
