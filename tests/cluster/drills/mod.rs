//! The chart on a real control plane, through the faults and changes that an operator meets.

mod audit;
mod certificates;
mod install;
mod kubelet;
mod lifecycle;
mod outages;
mod service;
mod standby;
mod traffic;
