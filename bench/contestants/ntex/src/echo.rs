//! The services that return their request.

use ntex_grpc::server;

use crate::pb::flex::{FlexReply, FlexRequest};
use crate::pb::godwit_echo_v1::Message;

#[derive(Clone)]
pub struct Echo;

clone_for_each_connection!(Echo);

#[server(crate::pb::godwit_echo_v1::Echo)]
impl Echo {
    #[method(Unary)]
    async fn unary(&self, request: Message) -> Message {
        request
    }
}

#[derive(Clone)]
pub struct Flex;

clone_for_each_connection!(Flex);

#[server(crate::pb::flex::FlexService)]
impl Flex {
    #[method(NormalRPC)]
    async fn normal_rpc(&self, request: FlexRequest) -> FlexReply {
        FlexReply { msg: request.msg }
    }
}
