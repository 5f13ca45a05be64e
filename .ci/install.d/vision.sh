# pyrealsense2 links against these, even when it reads a software device.
apt-get update -qq
apt-get install -y -qq --no-install-recommends libusb-1.0-0 libudev1
