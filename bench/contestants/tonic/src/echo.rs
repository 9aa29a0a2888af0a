//! The services that return their request.

use tonic::{Request, Response, Result};

use crate::pb::{FlexReply, FlexRequest, Message, echo_server, flex_service_server};

pub struct Echo;

#[tonic::async_trait]
impl echo_server::Echo for Echo {
    async fn unary(&self, request: Request<Message>) -> Result<Response<Message>> {
        Ok(Response::new(request.into_inner()))
    }
}

#[tonic::async_trait]
impl flex_service_server::FlexService for Echo {
    async fn normal_rpc(&self, request: Request<FlexRequest>) -> Result<Response<FlexReply>> {
        Ok(Response::new(FlexReply { msg: request.into_inner().msg }))
    }
}
