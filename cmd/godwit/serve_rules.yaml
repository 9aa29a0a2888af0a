type: google.api.Service
config_version: 3

http:
  rules:
    - selector: godwit.echo.v1.Echo.Get
      get: /v1/echo/{text}
    - selector: godwit.echo.v1.Echo.Unary
      post: /v1/echo
      body: "*"
    - selector: godwit.echo.v1.Echo.ServerStream
      get: /v1/echo/{text}:repeat
    - selector: godwit.echo.v1.Echo.ClientStream
      post: /v1/echo:count
      body: "*"
    - selector: godwit.echo.v1.Echo.Bidi
      post: /v1/echo:each
      body: "*"
    - selector: flex.FlexService.NormalRPC
      post: /v1/flex
      body: "*"
    - selector: grpc.health.v1.Health.Check
      get: /v1/health
