use tonic_build::manual::{Builder, Method, Service};

fn main() -> std::io::Result<()> {
    tonic_prost_build::configure()
        .build_client(false)
        .generate_default_stubs(true) // The suites make only unary calls.
        .bytes(".") // A bytes field then stays in the read buffer.
        .compile_protos(
            &[
                "../../../internal/demo/echopb/echo.proto",
                "../../../internal/demo/flexpb/flex.proto",
                "../../protos/shop.proto",
            ],
            &["../../../internal/demo", "../../protos"],
        )?;

    // The generated Orders would have List clone its reply, which Go's handler need not do.
    let method = |name: &str, input: &str, output: &str| {
        Method::builder()
            .name(name.to_lowercase())
            .route_name(name)
            .input_type(input)
            .output_type(output)
            .codec_path("tonic_prost::ProstCodec")
            .build()
    };
    let orders = Service::builder()
        .package("shop.v1")
        .name("Orders")
        .method(method("List", "crate::pb::ListRequest", "crate::orders::SharedPage"))
        .method(method("Echo", "crate::pb::Page", "crate::pb::Page"))
        .build();
    Builder::new().build_client(false).compile(&[orders]);
    Ok(())
}
